"""What agents wrote is shown as text, in its own direction, and with what differs in view."""

from playwright.sync_api import expect

from tests.console.steps import button, go, visit

HTML = """<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b> &amp; "quoted" \u202e"""


def test_the_word_that_differs_is_the_one_marked_and_in_view(memory, page):
    filler = "😀 We do not deploy on Friday. " + "All is well. " * 300
    one, other = memory.add(f"{filler}We do deploy on Monday"), memory.add(f"{filler}We do not deploy on Monday")
    memory.link(one.id, "conflicts-with", other.id)
    expect(page.locator("mark")).to_be_in_viewport()
    assert page.locator("mark").evaluate("mark => mark.textContent + mark.nextSibling.data") == "not deploy on Monday"


def test_only_what_both_texts_have_is_folded(memory, page):
    filler = "It is not late, and all is well. " * 25
    sides = ("One ", "Do ship. ", "Load >= 5. ", "two"), ("Six ", "Do not ship. ", "Load < 5. ", "ten")
    texts = [filler.join(side) for side in sides]
    one, other = (memory.add(text) for text in texts)
    memory.link(one.id, "conflicts-with", other.id)
    expect(page.locator("mark")).to_have_text(["One", ">=", "two", "Six", "not", "<", "ten"])
    expect(page.locator(".said").first).to_contain_text("Do ship.")
    expect(page.locator(".fold")).to_have_count(6)
    for _ in range(6):
        page.locator(".fold").first.click()
    memory.link(memory.add("Ships need loading").id, "needs", one.id)
    expect(page.locator(".case")).to_contain_text("Ships need loading")
    assert page.locator(".said").all_text_contents() == texts


def test_a_note_runs_the_way_that_most_of_its_words_do(memory, page):
    urdu, english = memory.add("Postgres کا بیک اپ رات کو چلتا ہے"), memory.add("سلام is how the bot greets people")
    go(page, "Memory")
    for cell, way in ((urdu, "rtl"), (english, "ltr")):
        expect(page.get_by_text(cell.text)).to_have_css("direction", way)
        expect(page.locator(".clamp", has_text=cell.text)).to_have_css("direction", way)
    visit(page, f"cell/{urdu.id}")
    button(page, "Revise").click()
    expect(page.get_by_role("textbox", name="Text")).to_have_css("direction", "rtl")
    page.get_by_role("textbox", name="Text").fill(english.text)
    expect(page.get_by_role("textbox", name="Text")).to_have_css("direction", "ltr")


def test_a_cell_full_of_html_is_text_on_every_page_even_at_phone_width(memory, page):
    agent, namespace = "<img src=x onerror=ran=1>", "<b>ns"
    fields = {"namespace": namespace, "tags": [HTML], "source": "javascript:ran=1", "metadata": {HTML: HTML}}
    cell = memory.add(HTML + " x" + "y" * 300, agent=agent, key=HTML, **fields)
    memory.link(memory.add(f"not {cell.text}", namespace=namespace, wait=True).id, "about", cell.id)
    memory.retract(cell.id, agent="ben", reason=HTML)
    page.set_viewport_size({"width": 360, "height": 740})
    for address, text in {
        "review": HTML,
        "memory": HTML,
        f"cell/{cell.id}": HTML,
        "checkup": HTML,
        "trust": agent,
        "cluster": agent,
    }.items():
        visit(page, address)
        if address == "checkup":
            page.get_by_label("Check a claim").fill(cell.text)
            page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(text.replace("\u202e", "\\u202e"))
        assert page.locator("main img, main script, main a[href^=javascript]").count() == 0
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 360], address

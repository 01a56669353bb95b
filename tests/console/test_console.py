"""The console's main flows, in headless Chromium against real nodes."""

import http.server
import re
import threading

import httpx2
from playwright.sync_api import expect

from sayso import Client, Draft
from tests.support.processes import STANDINS, eventually, settle

HTML = """<img src=x onerror="window.ran=1"><script>window.ran=1</script><b>bold</b> &amp; "quoted" \u202e"""


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def button(page, name):
    return page.get_by_role("button", name=re.compile(name))


def press(page, key):
    """A verdict is not taken in the moment after the item has changed."""
    expect(page.locator(".verdicts button").first).to_be_enabled()
    page.keyboard.press(key)


def dispute(memory, subject, **how):
    memory.add(f"{subject} are green", agent="ana", **how)
    return memory.add(f"{subject} are not green", agent="ben", wait=True, **how)


def test_a_ruling_by_key_changes_trust_on_a_second_node_and_can_be_undone(node, memory, page):
    other = node.processes.join(node, "b", *STANDINS)
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    memory.add("Builds are green", agent="ana")
    other.call("add", text="Builds are not green", agent="ben")
    expect(page.locator("mark")).to_have_text(["not"])
    expect(page.locator(".side")).to_contain_text(["ana@a0.45", "ben@b0.50"])

    def scores():
        settle(node, other)
        return [each["score"] for each in other.call("trust")]

    page.keyboard.press("x")
    expect(button(page, "Conflict")).to_contain_text("the later is wrong")
    press(page, "c")
    expect(page.get_by_text("contradicts 1 of 1 ruling")).to_be_visible()
    assert scores() == [0.5, 0.45]
    page.keyboard.press("u")
    expect(page.locator("mark")).to_be_visible()
    assert scores() == [0.45, 0.5]
    button(page, "Dismiss").click()
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert scores() == [0.5, 0.5]

    go(page, "Cluster")
    expect(page.get_by_role("row", name=re.compile("^b agrees"))).to_be_visible()
    expect(page.locator(".feed .contradiction").first).to_contain_text("Contradiction")
    other.call("add", text="Live from b", agent="zed")
    expect(page.locator(".feed li").first).to_contain_text(re.compile("zed@b.*from b.*7.1"))
    other.kill()
    expect(page.get_by_role("row", name=re.compile("^b not linked"))).to_be_visible()


def test_the_item_in_view_stays_while_others_arrive_and_proposals_are_settled(memory, page):
    kept = memory.add("Lunch is at noon", agent="ana")
    memory.link(memory.add("Meetings end by noon").id, "because", kept.id)
    memory.retract(kept.id, agent="ben", reason="It moved")
    expect(page.locator(".case")).to_contain_text(re.compile("It moved.*Meetings end by noon"))
    dispute(memory, "Builds")
    expect(page.get_by_text("2 waiting")).to_be_visible()
    expect(page.locator(".case > h2")).to_contain_text("proposes to retract")
    press(page, "d")
    expect(page.locator(".case > h2")).to_contain_text("contradiction")
    button(page, "Replaces").click()
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert [cell.status for cell in memory.cells(withdrawn=True, author="ana")] == ["archived", "live"]


def test_a_verdict_falls_only_on_what_the_judge_has_in_view(memory, page):
    texts = [f"Job{number} are{word} green" for number in range(55) for word in ("", " not")]
    *_, prior, new = memory.add_many([Draft(text, ("ana", "ben")[number % 2]) for number, text in enumerate(texts)])
    memory.wait()
    base, last = page.url.partition("#")[0], memory.get(new.id).disputes[0].id
    page.goto(f"{base}#/review/{last[:8]}")
    expect(page.locator(".side").first).to_contain_text(prior.text)
    page.locator(".side .id").first.click()
    expect(page.get_by_role("heading", name=prior.text)).to_be_visible()
    page.go_back()
    expect(button(page, "Conflict")).to_contain_text("the earlier is wrong")
    memory.confirm(prior.id, agent="cy")
    expect(page.locator(".side").first).to_contain_text("backed by cy@a")
    button(page, "Conflict").dblclick()
    expect(page.get_by_text("54 waiting")).to_be_visible()
    assert (memory.get(prior.id).status, memory.review().total) == ("wrong", 54)

    memory.resolve(last, "replaces")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("in the meantime")
    assert memory.get(prior.id).status == "archived"
    page.goto(f"{base}#/review/{last}")
    expect(page.get_by_text("no longer waiting")).to_be_visible()
    expect(page.locator(".verdicts")).to_have_count(0)


def test_a_page_that_is_being_left_does_not_take_the_address_back(memory, page):
    memory.add_many([Draft("Builds are green", "ana"), Draft("Builds are not green", "ben")])
    expect(page.get_by_text("1 waiting")).to_be_visible()
    # The key redraws the queue before `hashchange` fires, as a refresh may.
    leave = "location.hash = '#/trust'; dispatchEvent(new KeyboardEvent('keydown', { key: 'j' })); location.hash"
    assert page.evaluate(leave) == "#/trust"
    expect(page.get_by_role("heading", name="Trust", exact=True)).to_be_visible()


def test_the_word_that_differs_is_the_one_marked_and_in_view(memory, page):
    filler = "😀 We do not deploy on Friday. " + "All is well. " * 300
    one, other = memory.add(f"{filler}We do deploy on Monday"), memory.add(f"{filler}We do not deploy on Monday")
    memory.link(one.id, "conflicts-with", other.id)
    expect(page.locator("mark")).to_be_in_viewport()
    assert page.locator("mark").evaluate("mark => mark.textContent + mark.nextSibling.data") == "not deploy on Monday"


def test_a_mistaken_address_and_signing_out_in_another_tab(page):
    base = page.url.partition("#")[0]
    for address, said in {"nonsense": "no such page", "trust/%E0": "no author", "cell/abcd": "no cell"}.items():
        page.goto(f"{base}#/{address}")
        expect(page.locator("main")).to_contain_text(said)
    (other := page.context.new_page()).goto(base)
    button(other, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_cell_is_added_found_revised_confirmed_retracted_and_forgotten(memory, page):
    go(page, "Memory")
    expect(page.get_by_text("The memory is empty")).to_be_visible()
    button(page, "Add a cell").click()
    page.get_by_role("textbox", name="Text").fill("The cache holds sessions")
    page.get_by_role("dialog").get_by_label("Namespace").fill("a//b")
    button(page, "^Add$").click()
    expect(page.get_by_role("dialog")).to_contain_text("is not a namespace")
    page.get_by_role("dialog").get_by_label("Namespace").fill("ops")
    button(page, "^Add$").click()
    expect(page.get_by_text("0 of the 2 backers")).to_be_visible()

    theirs = memory.add("The queue holds jobs", agent="ana", value=2**70, type="risk")
    go(page, "Memory")
    expect(page.locator(".rows > li")).to_have_count(2)
    page.get_by_label("Search", exact=True).fill("holds")
    page.get_by_text("Filters").click()
    page.get_by_label("Type").select_option("risk")
    expect(page.locator(".rows > li")).to_have_count(1)
    page.get_by_role("link", name=theirs.text).click()
    button(page, "Confirm").click()
    expect(page.get_by_text("1 of the 2 backers")).to_be_visible()
    button(page, "Revise").click()
    page.get_by_role("textbox", name="Text").fill("The queue holds mail")
    page.get_by_role("dialog").get_by_role("button", name="Revise").click()
    expect(page.get_by_role("heading", name="Versions")).to_be_visible()
    (revised,) = memory.cells(type="risk")
    assert (revised.value, revised.supersedes) == (2**70, theirs.id)
    for verb, status in (("Retract", "retracted"), ("Forget", "forgotten")):
        button(page, verb).click()
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator(".whole .tag")).to_have_text([status])
    assert memory.get(revised.id).text == ""

    go(page, "Trust")
    page.locator(".authors").get_by_role("link", name=re.compile("ana@a")).click()
    expect(page.locator(".plot path.line.chosen")).to_have_count(1)
    page.locator(".entry", has_text="Confirmed by").get_by_role("link", name=theirs.text).click()
    expect(page.get_by_role("heading", name=theirs.text)).to_be_visible()


def test_the_checkup(memory, page):
    dispute(memory, "Builds", tags=["ci"])
    memory.add_many([Draft("Docs are public", tags=["x"]), Draft("Public are docs", tags=["x"]), Draft("Alone")])
    go(page, "Checkup")
    for label, text, said in (
        ("Ask a question", "Are builds green?", "Conflict"),
        ("Check a claim", "Alone", "supports"),
    ):
        page.get_by_label(label).fill(text)
        page.keyboard.press("Enter")
        expect(page.locator(".outcome").last).to_contain_text(said)
    button(page, "Sweep now").click()
    expect(page.locator(".figures li").first).to_have_text("1sent to review")
    expect(page.locator("#toast")).to_contain_text("nominated 1 pair")
    expect(button(page, "Sweep now")).not_to_have_attribute("aria-busy", "true")
    page.get_by_text("Islands").click()
    button(page, "^Keep").click()
    eventually(lambda: memory.checkup().kept == 1)
    button(page, "Undo").click()
    eventually(lambda: memory.checkup().kept == 0)


def test_a_cell_full_of_html_is_text_on_every_page_even_at_phone_width(memory, page):
    agent, namespace = "<img src=x onerror=ran=1>", "<b>ns"
    fields = {"namespace": namespace, "tags": [HTML], "source": "javascript:ran=1", "metadata": {HTML: HTML}}
    cell = memory.add(HTML + " x" + "y" * 300, agent=agent, key=HTML, **fields)
    memory.link(memory.add(f"not {cell.text}", namespace=namespace, wait=True).id, "about", cell.id)
    memory.retract(cell.id, agent="ben", reason=HTML)
    page.set_viewport_size({"width": 360, "height": 740})
    base = page.url.partition("#")[0]
    for address, text in {
        "review": HTML,
        "memory": HTML,
        f"cell/{cell.id}": HTML,
        "checkup": HTML,
        "trust": agent,
        "cluster": agent,
    }.items():
        page.goto(f"{base}#/{address}")
        if address == "checkup":
            page.get_by_label("Check a claim").fill(cell.text)
            page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(text.replace("\u202e", "\\u202e"))
        assert page.locator("main img, main script, main a[href^=javascript]").count() == 0
        assert page.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 360], address


def test_it_says_when_the_node_is_unreachable_and_carries_on_after_a_restart(node, page):
    sign = page.get_by_text("The node is unreachable, so")
    expect(page.locator("#node")).to_have_text("a")
    node.kill()
    expect(sign).to_be_visible()
    with Client(node.start().path) as memory:
        dispute(memory, "Builds")
    expect(page.locator("mark")).to_be_visible()
    expect(sign).to_be_hidden()


def test_a_link_works_once_and_the_browser_s_token_cannot_administer(browser, node, memory, page):
    url = node.run("ui").stdout.strip()
    origin = url.partition("/ui/")[0]
    for heading in ("Review", "Sign in"):
        with browser.new_context() as context:
            (other := context.new_page()).goto(url)
            expect(other.get_by_role("heading", name=heading, exact=True)).to_be_visible()
            assert "sign-in" not in other.url
    headers = {"Authorization": "Bearer " + page.evaluate("localStorage['sayso.token']")}
    with httpx2.Client(base_url=origin, headers=headers, trust_env=False) as http:
        assert (http.get("/v1/cells").status_code, http.post("/v1/sign-ins").status_code) == (200, 403)
        assert "default-src 'none'" in http.get("/", follow_redirects=True).headers["content-security-policy"]
        code = memory.sign_in().url.rpartition("/")[2]
        assert http.get("/v1/cells", headers={"Authorization": f"Bearer {code}"}).status_code == 401
        button(page, "Sign out").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        assert http.get("/v1/cells").status_code == 401


def test_another_site_can_neither_call_the_api_nor_frame_the_console(memory, page):
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    origin, token = page.url.partition("/ui/")[0], page.evaluate("localStorage['sayso.token']")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        other = page.context.new_page()
        other.goto(f"http://127.0.0.1:{site.server_port}/")
        attempts = """([origin, token]) => Promise.allSettled([
            ...[{mode: "no-cors", credentials: "include"}, {headers: {Authorization: `Bearer ${token}`}}].map((how) =>
                fetch(`${origin}/v1/cells`, {method: "POST", body: '{"text": "x"}', ...how})),
            new Promise((onload) =>
                document.body.append(Object.assign(document.createElement("iframe"), {src: `${origin}/ui/`, onload}))),
        ]).then((results) => results.map((each) => each.status))"""
        assert other.evaluate(attempts, [origin, token]) == ["fulfilled", "rejected", "fulfilled"]
        assert other.frames[1].locator("#bar").count() == 0
        site.shutdown()
    assert memory.cells() == []

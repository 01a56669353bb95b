"""Finding, writing and withdrawing cells."""

import re

from playwright.sync_api import expect

from tests.console.steps import button, dispute, double_click, go, settle, visit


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
    expect(page.get_by_role("heading", name="Timeline")).to_be_visible()
    (revised,) = memory.cells(type="risk")
    assert (revised.value, revised.supersedes) == (2**70, theirs.id)
    for verb, status in (("Retract", "retracted"), ("Forget", "forgotten")):
        button(page, verb).click()
        if verb == "Forget":
            page.get_by_label("Only this version").check()
            expect(page.locator(".erased li")).to_have_count(1)
        page.get_by_role("dialog").get_by_role("button", name=verb).click()
        expect(page.locator(".whole .tag")).to_have_text([status])
    assert memory.get(revised.id).text == ""

    go(page, "Trust")
    page.locator(".authors").get_by_role("link", name=re.compile("ana@a")).click()
    expect(page.locator(".plot path.line.chosen")).to_have_count(1)
    page.locator(".entry", has_text="Confirmed by").get_by_role("link", name=theirs.text).click()
    expect(page.get_by_role("heading", name=theirs.text)).to_be_visible()


def test_forgetting_says_what_will_go_and_erases_no_more_than_that(memory, other, page):
    first = memory.add("The PIN is 1234", agent="ana")
    cell = memory.revise(first.id, "The PIN is 4321", agent="ana")
    copy = other.add(cell.text, agent="ben")
    settle(memory, other)
    visit(page, f"cell/{cell.id}")
    button(page, "Forget").click()
    going, box = page.locator(".erased li"), page.get_by_role("dialog")
    expect(going).to_have_count(3)
    expect(going.filter(has_text="an earlier version")).to_contain_text(first.text)
    expect(going.filter(has_text="a copy")).to_contain_text("ben@b")
    late = memory.add(cell.text, agent="cy")
    button(box, "Forget").click()
    expect(box).to_contain_text("What would go has changed")
    expect(going).to_have_count(4)
    assert memory.get(cell.id).text == cell.text
    button(box, "Forget").press("Enter")
    expect(page.locator(".whole .tag")).to_have_text(["forgotten"])
    expect(page.locator("body")).not_to_contain_text("The PIN")
    go(page, "Cluster")
    expect(page.locator(".feed")).to_contain_text("Withdrawal")
    expect(page.locator(".feed")).not_to_contain_text("The PIN")
    settle(memory, other)
    assert [other.get(each.id).text for each in (first, cell, copy, late)] == [""] * 4


def test_escape_keeps_a_whole_draft_and_cancel_drops_it(memory, page):
    cell = memory.add("The cache holds sessions", type="risk")
    box, typed = page.get_by_role("dialog"), {"Text": "Half a thought", "Namespace": "ops", "Tags": "a, b"}
    go(page, "Memory")
    button(page, "Add a cell").click()
    for name, value in typed.items():
        box.get_by_role("textbox", name=name).fill(value)
    box.get_by_label("Type").select_option("task")
    page.keyboard.press("Escape")
    button(page, "Add a cell").click()
    expect(box).to_contain_text("draft that you left unsent")
    double_click(
        page, button(box, "^Add$"), lambda: expect(page.get_by_role("heading", name="History")).to_be_visible()
    )
    (added,) = memory.cells(type="task")
    assert (added.text, added.namespace, added.tags) == ("Half a thought", "ops", ["a", "b"])

    visit(page, f"cell/{cell.id}")
    expect(page.get_by_role("heading", name=cell.text)).to_be_visible()
    for verb, name, fresh in (("Revise", "Text", cell.text), ("Retract", "Why", "")):
        field = box.get_by_role("textbox", name=name)
        button(page, verb).click()
        field.fill("junk")
        button(box, "Cancel").click()
        button(page, verb).press("Enter")
        expect(field).to_have_value(fresh)
        field.fill("junk")
        page.keyboard.press("Escape")
        button(page, verb).click()
        expect(field).to_have_value("junk")
        button(box, "Discard it").click()
        expect(field).to_have_value(fresh)
        page.keyboard.press("Escape")


def test_filters_are_trimmed_and_a_refused_search_shows_no_old_list(memory, page):
    memory.add("Both", namespace="ops", tags=["deploy", "schedule"])
    memory.add("One", namespace="ops", tags=["deploy"])
    memory.add("Old", key="region", agent="ana")
    memory.add("New", key="region", agent="ben")
    visit(page, "memory?withdrawn=true")
    rows = page.locator(".rows > li")
    expect(rows.filter(has_text="outdated")).to_contain_text(["Old"])
    page.get_by_label("Namespace").fill(" ops ")
    expect(rows).to_have_count(2)
    page.get_by_label("Tag").fill("deploy, schedule,")
    expect(rows).to_have_text([re.compile("^Both")])
    page.get_by_label("Namespace").fill("a//b")
    expect(page.locator(".problem")).to_contain_text("not a namespace")
    expect(rows).to_have_count(0)


def test_revisions_are_named_and_every_version_can_be_reached(memory, page):
    cell = memory.add("Version 0")
    for number in range(1, 35):
        cell = memory.revise(cell.id, f"Version {number}")
    visit(page, f"cell/{cell.id}")
    expect(page.locator(".timeline li", has_text="Revised from")).to_have_count(34)
    expect(page.locator(".timeline li", has_text="Written")).to_have_count(1)
    button(page, "Show 5 earlier versions").click()
    expect(page.get_by_role("link", name="Version 0")).to_be_visible()


def test_a_retraction_is_refused_if_the_cell_has_won_its_dispute_meanwhile(memory, page):
    earlier, later = dispute(memory, "Builds")
    visit(page, f"cell/{later.id}")
    button(page, "Retract").click()
    memory.resolve(later.disputes[0].id, "conflict", wrong=earlier.id)
    button(page.get_by_role("dialog"), "Retract").click()
    expect(page.get_by_role("dialog")).to_contain_text("has changed")
    assert memory.get(later.id).status == "live"


def test_a_settled_item_keeps_no_other_cell_s_words_on_screen(memory, page):
    earlier, later = dispute(memory, "Builds")
    memory.link(memory.add("The PIN is 4471").id, "builds-on", earlier.id)
    visit(page, f"review/{later.disputes[0].id}")
    expect(page.locator(".case")).to_contain_text("4471")
    memory.resolve(later.disputes[0].id, "dismiss")
    expect(page.locator(".case")).to_contain_text("settled elsewhere")
    expect(page.locator(".case")).not_to_contain_text("4471")

"""A verdict lands only on the item, in the state, that the judge saw."""

import re

from playwright.sync_api import expect

from sayso import Draft
from tests.console.steps import PHONE, button, centre, delayed, dispute, go, press, settle, visit


def test_a_ruling_by_key_changes_trust_on_a_second_node_and_can_be_undone(nodes, memory, other, page):
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    memory.add("Builds are green", agent="ana")
    other.add("Builds are not green", agent="ben")
    expect(page.locator("mark")).to_have_text(["not"])
    expect(page.locator(".side")).to_contain_text(["ana@a0.45", "ben@b0.50"])

    def scores():
        settle(memory, other)
        return [each.score for each in other.trust()]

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
    other.add("Live from b", agent="zed")
    expect(page.locator(".feed li").first).to_contain_text(re.compile("zed@b.*from b.*7.1"))
    nodes.stop("b")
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
    authors = (name for number in range(55) for name in ("ana", f"ben{number}"))  # One ben would be a contrarian.
    *_, prior, new = memory.add_many(list(map(Draft, texts, authors)))
    memory.wait()
    last = memory.get(new.id).disputes[0].id
    visit(page, f"review/{last[:8]}")
    expect(page.locator(".side").first).to_contain_text(prior.text)
    page.locator(".side .id").first.click()
    expect(page.get_by_role("heading", name=prior.text)).to_be_visible()
    page.go_back()
    expect(button(page, "Conflict")).to_contain_text("the earlier is wrong")
    memory.confirm(prior.id, agent="cy")
    expect(page.locator(".news")).to_contain_text("the earlier cell is now backed by cy@a")
    button(page, "Review it as it is now").click()
    button(page, "Conflict").dblclick()
    expect(page.get_by_text("54 waiting")).to_be_visible()
    assert (memory.get(prior.id).status, memory.review().total) == ("wrong", 54)

    memory.resolve(last, "replaces")
    page.keyboard.press("u")
    expect(page.locator("#toast")).to_contain_text("in the meantime")
    assert memory.get(prior.id).status == "archived"
    visit(page, f"review/{last}")
    expect(page.get_by_text("no longer waiting")).to_be_visible()
    expect(page.locator(".verdicts")).to_have_count(0)


def test_an_item_that_a_second_node_settles_stays_in_view_and_takes_no_verdict(memory, other, page):
    dispute(memory, "Builds")
    expect(page.locator(".sides")).to_contain_text("Builds")
    dispute(memory, "Lawns")
    settle(memory, other)
    other.resolve(other.review().items[0].id, "dismiss")
    expect(page.locator(".news")).to_contain_text("settled elsewhere: owner@b dismissed it")
    expect(page.get_by_text("1 waiting")).to_be_visible()
    page.clock.install()
    page.clock.fast_forward(5000)
    page.keyboard.type("rcd")
    expect(page.locator(".sides")).to_contain_text("Builds")
    expect(button(page, "Replaces")).to_be_disabled()
    page.keyboard.press("j")
    expect(page.locator(".sides")).to_contain_text("Lawns")
    assert memory.review().total == 1
    press(page, "r")
    expect(page.get_by_text("Nothing to review")).to_be_visible()


def test_the_node_refuses_a_verdict_on_a_change_that_the_page_has_not_heard_of(memory, page):
    earlier, later = dispute(memory, "Builds")
    expect(button(page, "Replaces")).to_be_enabled()
    with delayed(page, "/v1/review"):
        memory.retract(later.id, agent="ben")
        with page.expect_response(re.compile("/resolve")) as refused:
            page.keyboard.press("r")
    expect(page.locator(".news")).to_contain_text("the later cell is now retracted")
    memory.forget(later.id)
    expect(page.locator(".side").last).to_contain_text("(forgotten)")
    button(page, "Move on").click()

    memory.retract(earlier.id, agent="ben")
    press(page, "y")
    with delayed(page, "/v1/review"):
        memory.keep("retraction", earlier.id)
        with page.expect_response(re.compile("/retract")) as also_refused:
            button(page.get_by_role("dialog"), "Retract").click()
    expect(page.locator(".news")).to_contain_text("owner@a kept the cell")
    assert (refused.value.status, also_refused.value.status, memory.get(earlier.id).status) == (409, 409, "live")


def test_conflict_names_all_who_pay_and_waits_when_they_change(memory, page):
    earlier, _ = dispute(memory, "Builds")
    expect(button(page, "Conflict")).to_contain_text("the earlier is wrong, and ana@a pays 0.05 (already taken)")
    with delayed(page, "/v1/review"):  # It changes twice: the copy backs the cell, and is then disputed too.
        memory.add(earlier.text, agent="cy", wait=True)
    expect(page.locator(".news")).to_contain_text("This item has changed")
    expect(button(page, "Conflict")).to_be_disabled()
    button(page, "Review it as it is now").click()
    expect(button(page, "Conflict")).to_contain_text(
        re.compile("the earlier is wrong.*ana@a pays 0.05.*cy@a pays 0.05")
    )
    press(page, "c")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert {entry.author for entry in memory.trust() if entry.score < 0.5} == {"ana@a", "cy@a"}


def test_a_problem_is_closed_by_its_answer_and_opened_again(memory, page):
    problem = memory.add("Login is slow", agent="ana", type="problem")
    memory.link(memory.add("We cache sessions", agent="ben").id, "answers", problem.id, agent="ben")
    press(page, "a")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    page.locator("#toast").get_by_role("button", name="Undo").click()
    expect(page.locator(".case > h2")).to_contain_text("may already be answered")


def test_on_a_phone_the_next_item_opens_at_its_top_and_nothing_covers_the_buttons(memory, page):
    page.set_viewport_size(PHONE)
    for subject in ("Builds", "Lawns", "Lights"):
        dispute(memory, f"{subject} " * 30)
    expect(page.get_by_text("3 waiting")).to_be_visible()
    conflict = button(page, "Conflict")
    expect(conflict).to_be_enabled()
    place = centre(conflict)
    page.touchscreen.tap(*place)
    expect(page.get_by_text("2 waiting")).to_be_visible()
    expect(page.locator(".case > h2")).to_be_in_viewport()
    uncovered = """() => [...document.querySelectorAll("#bar, .case")].every((each) => {
        const [box, toast] = [each, document.querySelector("#toast p")].map((it) => it.getBoundingClientRect());
        return box.bottom <= toast.top || box.top >= toast.bottom })"""
    assert page.evaluate(uncovered)
    page.touchscreen.tap(*place)
    assert memory.review().total == 2


def test_a_page_that_is_being_left_does_not_take_the_address_back(memory, page):
    memory.add_many([Draft("Builds are green", "ana"), Draft("Builds are not green", "ben")])
    expect(page.get_by_text("1 waiting")).to_be_visible()
    # The key redraws the queue before `hashchange` fires, as a refresh may.
    leave = "location.hash = '#/trust'; dispatchEvent(new KeyboardEvent('keydown', { key: 'j' })); location.hash"
    assert page.evaluate(leave) == "#/trust"
    expect(page.get_by_role("heading", name="Trust", exact=True)).to_be_visible()

"""A fact changes, and every page says what holds now and what held before."""

import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from sayso import Judgement, Stance
from tests.console.steps import PHONE, button, dispute, go, press, visit
from tests.support.standins import NegationClassifier, words

BERLIN, LISBON, OSLO = "The office is in Berlin", "The office is now in Lisbon", "The office is now in Oslo"


class ChangeClassifier(NegationClassifier):
    """A later note that says "now" updates one that opens with the same two words."""

    def classify(self, prior, new):
        if "now" in words(new) and prior != new and words(prior)[:2] == words(new)[:2]:
            return Judgement(Stance.CONTRADICTS, 0.99, update=True)
        return super().classify(prior, new)


@pytest.fixture
def memory(nodes):
    return nodes.start("a", classifier=ChangeClassifier())


def june(year):
    return datetime(year, 6, 15, 12, tzinfo=UTC)


def move(memory, agent="ana", **how):
    """The earlier cell and the later."""
    earlier = memory.add(BERLIN, agent=agent, said_at=june(2020), **how)
    return earlier, memory.add(LISBON, agent="ben", said_at=june(2022), wait=True)


def ask(page, question):
    page.get_by_label("Ask a question").fill(question)
    page.keyboard.press("Enter")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_an_answer_has_its_earlier_cells_apart_and_can_be_asked_as_of_a_time(memory, page):
    move(memory)
    page.set_viewport_size(PHONE)
    go(page, "Checkup")
    ask(page, "Where is the office?")
    answer, earlier = page.locator("[aria-live] > .rows .plain"), page.get_by_role("region", name="out of date")
    expect(answer).to_have_text([LISBON])
    expect(earlier.locator(".plain")).to_have_text([BERLIN])
    expect(earlier.locator(".tag")).to_have_text(["outdated"])
    assert fits(page)

    page.get_by_label("As of").fill("2021-01-01T00:00")
    ask(page, "Where is the office?")
    expect(answer).to_have_text([BERLIN])
    expect(page.get_by_text("As the memory stood on")).to_contain_text("2021")
    expect(earlier).to_have_count(0)


def test_an_unknown_answer_shows_the_nearest_cells(memory, page):
    memory.add(BERLIN, wait=True)
    go(page, "Checkup")
    ask(page, "Who cleans the office windows on Fridays?")
    expect(page.locator(".outcome")).to_have_text("Unknown")
    expect(page.get_by_role("region", name="nearest").locator(".plain")).to_have_text([BERLIN])
    expect(page.get_by_role("link", name=BERLIN)).to_have_count(1)


def test_a_note_added_with_an_earlier_time_is_outdated_and_is_found_as_of_then(memory, page):
    memory.add(LISBON, agent="ben", said_at=june(2022))
    go(page, "Memory")
    button(page, "Add a cell").click()
    page.get_by_role("textbox", name="Text").fill(BERLIN)
    page.get_by_label("Said at").fill("2999-01-01T00:00")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("in the future")
    page.get_by_label("Said at").fill("2020-06-15T12:00")
    page.keyboard.press("Enter")
    expect(page.locator(".whole .tag")).to_have_text(["outdated"])
    assert memory.cells(author="owner")[0].said_at == datetime(2020, 6, 15, 12).astimezone()

    for query in ("", "office"):
        go(page, "Memory")
        page.get_by_label("Search", exact=True).fill(query)
        page.get_by_text("Filters", exact=True).click()
        page.get_by_label("As of").fill("2021-01-01T00:00")
        expect(page.locator(".rows .plain")).to_have_text([BERLIN])
        expect(page.locator(".rows .tag")).to_have_count(0)
        page.get_by_label("As of").fill("")
        page.get_by_role("link", name=f"Outdated by: {LISBON}").press("Enter")
        expect(page.get_by_role("heading", name=LISBON)).to_be_visible()


def test_a_cell_whose_key_is_taken_is_told_apart_and_leads_to_the_holder(memory, page):
    memory.add("Europe", key="region & zone", namespace="ops", agent="ana")
    memory.add("Asia", key="region & zone", namespace="ops", agent="ben")
    visit(page, "memory?withdrawn=true")
    lost = page.locator(".rows > li", has=page.get_by_role("link", name="Europe", exact=True))
    expect(lost.locator(".tag.past")).to_have_text("outdated: key taken")
    lost.get_by_role("link", name="what holds the key").click()
    expect(page.get_by_role("heading", name="Asia")).to_be_visible()
    page.go_back()
    expect(lost).to_be_visible()


def test_the_timeline_says_when_each_version_held(memory, page):
    earlier, _ = move(memory)
    memory.add(OSLO, agent="cy", said_at=june(2024), wait=True)
    page.set_viewport_size(PHONE)
    visit(page, f"cell/{earlier.id}")
    told = (
        f"From .*2020.* until .*2022.*{BERLIN}ana@a0.50outdatedThis version",
        f"From .*2022.* until .*2024.*{LISBON}ben@a0.50outdated$",
        f"Since .*2024.*{OSLO}cy@a0.50current$",
    )
    expect(page.locator(".versions li")).to_have_text([re.compile(each) for each in told])
    expect(page.get_by_text("The gate is shut")).to_contain_text("out of date")
    expect(page.locator("li", has_text="Reported as an update").last).to_contain_text("changes what this version says")
    expect(button(page, "Stand by it")).to_have_count(0)
    assert fits(page)


def test_an_update_is_ruled_on_by_keyboard_and_never_over_another_ruling(memory, page):
    earlier, later = move(memory)
    (update,) = memory.get(later.id).outdates
    page.set_viewport_size(PHONE)
    visit(page, f"cell/{later.id}")

    def choose_that_the_later_is_wrong():
        button(page, "^Rule$").press("Enter")
        expect(page.get_by_role("radio").first).to_be_focused()
        for _ in range(2):
            page.keyboard.press("ArrowDown")
        expect(page.get_by_label("The later is wrong: ben@a pays")).to_be_checked()

    choose_that_the_later_is_wrong()
    page.keyboard.press("Enter")
    expect(page.locator(".whole .tag")).to_have_text(["wrong"])
    assert not memory.get(earlier.id).outdated
    button(page, "Undo").press("Enter")
    expect(page.locator(".updates")).to_contain_text(BERLIN)

    choose_that_the_later_is_wrong()
    memory.resolve(update.id, "replaces")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("in the meantime")
    assert [memory.get(each.id).status for each in (earlier, later)] == ["archived", "live"]


def test_the_owner_stands_by_its_outdated_cell_and_can_take_that_back(memory, page):
    earlier, _ = move(memory, "owner")
    visit(page, f"cell/{earlier.id}")
    button(page, "Stand by it").press("Enter")
    expect(page.locator(".whole .tag")).to_have_text(["disputed"])
    button(page, "Undo").press("Enter")
    expect(page.locator(".whole .tag")).to_have_text(["outdated"])
    expect(button(page, "Stand by it")).not_to_have_attribute("aria-busy", "true")
    button(page, "Stand by it").press("Enter")
    page.get_by_role("link", name="is disputed by").click()
    expect(page.locator(".why")).to_contain_text("marked as in conflict")


def test_review_says_why_an_update_is_contested(memory, page):
    earlier, _ = move(memory, type="constraint")
    expect(page.locator(".why")).to_contain_text("contested, because the earlier is a constraint.")
    expect(page.locator(".case")).to_contain_text("nobody pays for now")
    press(page, "r")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    assert memory.get(earlier.id).status == "archived"


def test_review_says_what_one_author_s_clash_does_meanwhile(memory, page):
    memory.add("Builds are green", agent="ana")
    memory.add("Builds are not green", agent="ana")
    expect(page.locator(".why")).to_contain_text(re.compile("One author wrote both.*the later outdates the earlier"))
    expect(page.locator(".side").first.locator(".tag")).to_have_text(["outdated"])
    press(page, "d")
    for text in ("Lawns are green", "Lawns are not green"):
        memory.add(text, agent="ana", said_at=june(2020))
    expect(page.locator(".why")).to_contain_text("neither outdates the other")


def test_the_ledger_says_why_a_contrarian_pays(memory, page):
    for subject in ("Builds", "Lawns", "Lights"):
        dispute(memory, subject)
    visit(page, "trust/ben@a")
    expect(page.locator(".entry").first).to_contain_text(re.compile("no backing, ana@a.*keeps contradicting others"))

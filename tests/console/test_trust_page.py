"""Scores, their lines and their ledgers."""

import re

from playwright.sync_api import expect

from sayso import Draft
from tests.console.steps import PHONE, dispute, go, visit

PENS = """(lines) => Object.fromEntries(lines.map((line) =>
    [line.textContent, getComputedStyle(line).stroke + getComputedStyle(line).strokeDasharray]))"""


def test_each_of_ten_authors_has_a_line_of_its_own_and_keeps_it(memory, page):
    for cell in memory.add_many([Draft(f"Note {number}", f"agent{number}") for number in range(10)]):
        memory.confirm(cell.id)
    go(page, "Trust")
    lines = page.locator("path.line")
    expect(lines).to_have_count(10)
    pens = lines.evaluate_all(PENS)
    assert len(set(pens.values())) == 10
    memory.confirm(memory.add("First by name", agent="aa").id)
    page.locator(".authors").get_by_role("link", name="agent9@a").click()
    expect(page.locator("path.chosen")).to_have_text("agent9@a")
    expect(lines).to_have_count(11)
    assert lines.evaluate_all(PENS).items() >= pens.items()


def test_a_ledger_opens_in_view_and_the_focus_stays_on_its_author(memory, page):
    memory.add_many([Draft(f"Note {number}", f"agent{number:02}") for number in range(60)])
    go(page, "Trust")
    for size, name, choose in ((page.viewport_size, "agent55@a", "Enter"), (PHONE, "agent50@a", None)):
        page.set_viewport_size(size)
        link = page.locator(".authors").get_by_role("link", name=name)
        link.press(choose) if choose else link.click()
        expect(page.get_by_role("heading", name=f"The ledger of {name}")).to_be_in_viewport()
        expect(link).to_be_focused()
        expect(link).to_be_in_viewport()


def test_the_newest_entry_says_what_just_lowered_a_score(memory, page):
    _, later = dispute(memory, "Builds")
    memory.confirm(memory.add("Lunch is at noon", agent="ben").id, agent="cy")
    visit(page, "trust/ben@a")
    newest = page.locator(".entry").first
    memory.resolve(memory.review().items[0].id, "conflict", wrong=later.id, reason="I looked")
    expect(newest).to_contain_text(re.compile("0.05.*Ruled wrong.*I looked"))
    memory.distrust("cy@a")
    expect(newest).to_contain_text("cy@a was distrusted")
    memory.distrust("ben@a")
    expect(newest).to_contain_text("Distrusted by an admin")
    expect(page.locator(".authors li", has_text="ben@a")).to_have_text(re.compile(r"^ben@adistrusted\D$"))

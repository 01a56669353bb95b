"""The question box, the claim box, the sweep and the lists."""

import pytest
from playwright.sync_api import expect

from sayso import Draft
from tests.console.steps import button, delayed, dispute, double_click, go
from tests.support.processes import eventually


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


@pytest.mark.parametrize(("label", "path"), [("Ask a question", "/v1/ask"), ("Check a claim", "/v1/check")])
def test_an_answer_belongs_to_the_question_shown(memory, page, label, path):
    memory.add_many([Draft("Builds are green"), Draft("Lunch is at noon")])
    memory.wait()
    go(page, "Checkup")
    field, box = page.get_by_label(label), page.locator("section", has=page.get_by_label(label))
    with delayed(page, path):
        for text in ("Builds are green", "Lunch is at noon"):
            field.fill(text)
            field.press("Enter")
    expect(box.locator(".clamp")).to_have_text(["Lunch is at noon"])
    box.get_by_label("Namespace").fill("a//b")
    expect(box.locator(".outcome")).to_have_count(0)
    field.press("Enter")
    expect(box.get_by_role("alert")).to_contain_text("not a namespace")
    expect(box.locator(".outcome")).to_have_count(0)


def test_the_sides_of_a_conflict_are_marked_and_lead_to_the_dispute(memory, page):
    memory.add("Builds are green today", agent="cy")
    earlier, later = dispute(memory, "Builds")
    go(page, "Checkup")
    page.get_by_label("Ask a question").fill("Are builds green?")
    page.keyboard.press("Enter")
    expect(page.locator(".halves .rows > li")).to_have_count(3)
    assert set(page.locator(".against").all_text_contents()) == {f"Against: {each.text}" for each in (earlier, later)}
    page.locator(".against").first.click()
    expect(page.locator(".said")).to_have_text([earlier.text, later.text])


def test_a_double_click_on_the_stale_list_keeps_one_cell(memory, page, skip):
    memory.add_many([Draft(f"Rotate key {number}", type="task", tags=["keys"]) for number in range(3)])
    skip(days=20)
    expect(page.get_by_text("Your sign-in has expired")).to_be_visible()
    page.goto(memory.sign_in().url)
    go(page, "Checkup")
    expect(page.get_by_text("has not swept yet")).to_be_visible()  # That moves the lists down.
    page.get_by_text("Stale cells").click()
    keep = button(page, "Still true")
    double_click(page, keep.first, lambda: expect(page.locator("summary", has_text="Stale")).to_contain_text("2"))
    page.get_by_role("button", name="Undo").click()
    expect(keep).to_have_count(3)
    assert [cell.stale for cell in memory.cells()] == [True] * 3

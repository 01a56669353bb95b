"""What a user does, and what the tests of several pages set up."""

import re
from contextlib import contextmanager

from playwright.sync_api import expect

from tests.support.processes import eventually

PHONE = {"width": 390, "height": 664}


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def visit(page, address):
    page.goto(f"{page.url.partition('#')[0]}#/{address}")


def button(within, name):
    return within.get_by_role("button", name=re.compile(name))


def press(page, key):
    """A verdict is not taken in the moment after the item has changed."""
    expect(page.locator(".verdicts button").first).to_be_enabled()
    page.keyboard.press(key)


def centre(control):
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def double_click(page, control, between):
    """With time between the clicks for the first to change the page."""
    control.click()
    between()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)


@contextmanager
def delayed(page, path):
    """Requests for this path wait until the block ends."""
    waiting = []
    page.route(re.compile(path), lambda route: route.continue_() if waiting is None else waiting.append(route))
    yield
    held, waiting = waiting, None
    for route in held:
        route.continue_()


def dispute(memory, subject, **how):
    """The earlier cell and the later."""
    earlier = memory.add(f"{subject} are green", agent="ana", **how)
    return earlier, memory.add(f"{subject} are not green", agent="ben", wait=True, **how)


def settle(*nodes):
    eventually(lambda: len({node.wait().state_hash for node in nodes * 2}) == 1)

from contextlib import closing

import pytest
from playwright.sync_api import expect

from sayso import Client
from tests.support import browser as browsers
from tests.support.processes import STANDINS, Processes

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(request):
    if browsers.find() is None:
        message = "the console's tests need Chromium: install it, or name it in CHROMIUM"
        pytest.fail(message) if request.config.getoption("--require-browser") else pytest.skip(message)
    with browsers.chromium() as launched:
        yield launched


@pytest.fixture
def node(browser, tmp_path):
    with closing(Processes(tmp_path)) as processes:
        founder = processes.found("a", *STANDINS)
        founder.processes = processes
        yield founder


@pytest.fixture
def memory(node):
    with Client(node.path) as client:
        yield client


@pytest.fixture
def page(browser, memory):
    """Signed in. An error in a script, or a breach of the content security policy, fails the test."""
    problems = []
    with browser.new_context() as context:
        opened = context.new_page()
        opened.set_default_timeout(60_000)
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        opened.goto(memory.sign_in().url)
        expect(opened.get_by_role("heading", name="Review", exact=True)).to_be_visible()
        yield opened
    assert problems == []

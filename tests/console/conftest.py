from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from sayso import Client
from tests.support import browser as browsers
from tests.support.clock import Clock
from tests.support.standins import NegationClassifier, WordEmbedder

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(request):
    if browsers.find() is None:
        message = "the console's tests need Chromium: install it, or name it in CHROMIUM"
        pytest.fail(message) if request.config.getoption("--require-browser") else pytest.skip(message)
    with browsers.chromium() as launched:
        yield launched


class Nodes:
    """Real nodes, in this process: they start sooner there, and their clock can be moved."""

    def __init__(self, root, stack):
        self.root = root
        self.clock = Clock()
        self._stack = stack
        self._running = {}

    def start(self, name, **how):
        settings = {} if (self.root / name).exists() else {"node.listen": "127.0.0.1:0", "api.listen": "127.0.0.1:0"}
        models = {"embedder": WordEmbedder(), "classifier": NegationClassifier()} | how
        self._running[name] = self._stack.enter_context(ExitStack())
        node = Client.embed(self.root / name, name=name, settings=settings, clock=self.clock, **models)
        return self._running[name].enter_context(node)

    def stop(self, name):
        self._running.pop(name).close()


@pytest.fixture
def nodes(browser, tmp_path):
    with ExitStack() as stack:
        yield Nodes(tmp_path, stack)


@pytest.fixture
def memory(nodes):
    return nodes.start("a")


@pytest.fixture
def other(nodes, memory):
    return nodes.start("b", join=memory.invite("b"))


@pytest.fixture
def skip(nodes):
    """Moves the nodes' clock on."""
    return nodes.clock.skip


@pytest.fixture
def page(browser, memory):
    """Signed in. An error in a script, or a breach of the content security policy, fails the test."""
    problems = []
    with browser.new_context(has_touch=True) as context:
        opened = context.new_page()
        opened.set_default_timeout(60_000)
        opened.on("pageerror", lambda error: problems.append(error))
        opened.on("console", lambda said: "Content Security Policy" in said.text and problems.append(said.text))
        opened.goto(memory.sign_in().url)
        expect(opened.get_by_role("heading", name="Review", exact=True)).to_be_visible()
        yield opened
    assert problems == []

"""Who gets in, for how long, and what is left afterwards."""

import http.server
import threading

import httpx2
from playwright.sync_api import expect

from tests.console.steps import button, dispute, go, press, visit
from tests.support.processes import sayso


def test_a_link_works_once_and_the_browser_s_token_cannot_administer(browser, nodes, memory, page):
    url = sayso("--dir", nodes.root / "a", "ui").stdout.strip()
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


def test_a_mistaken_address_and_signing_out_in_another_tab(page):
    for address, said in {"nonsense": "no such page", "trust/%E0": "no author", "cell/abcd": "no cell"}.items():
        visit(page, address)
        expect(page.locator("main")).to_contain_text(said)
    (other := page.context.new_page()).goto(page.url)
    button(other, "Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_an_expired_sign_in_says_so_shows_nothing_and_loses_no_draft(memory, page, skip):
    dispute(memory, "Builds")
    go(page, "Memory")
    button(page, "Add a cell").click()
    page.get_by_role("textbox", name="Text").fill("Half a thought")
    skip(days=8)
    memory.add("A change wakes the stream of events")
    expect(page.locator("main")).to_contain_text("Your sign-in has expired. Run sayso ui")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert "Builds" not in page.content()
    page.goto(memory.sign_in().url)
    go(page, "Memory")
    button(page, "Add a cell").click()
    expect(page.get_by_role("textbox", name="Text")).to_have_value("Half a thought")


def test_a_sign_out_while_the_node_is_down_leaves_no_text_and_is_completed_later(nodes, memory, page):
    dispute(memory, "Builds")
    dispute(memory, "Lawns")
    press(page, "d")
    expect(page.locator("#announced")).to_contain_text("Lawns")
    origin, token = page.url.partition("/ui/")[0], page.evaluate("localStorage['sayso.token']")
    nodes.stop("a")
    button(page, "Sign out").click()
    unfinished = page.get_by_text("The sign-out is not complete")
    expect(unfinished).to_be_visible()
    assert "green" not in page.content()
    nodes.start("a")
    expect(unfinished).to_be_hidden()
    assert (
        httpx2.get(f"{origin}/v1/cells", headers={"Authorization": f"Bearer {token}"}, trust_env=False).status_code
        == 401
    )


def test_it_says_when_the_node_is_unreachable_and_carries_on_after_a_restart(nodes, page):
    sign = page.get_by_text("The node is unreachable, so")
    expect(page.locator("#node")).to_have_text("a")
    nodes.stop("a")
    expect(sign).to_be_visible()
    dispute(nodes.start("a"), "Builds")
    expect(page.locator("mark")).to_be_visible()
    expect(sign).to_be_hidden()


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

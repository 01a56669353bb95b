"""When a client tries again, against a server that answers from a script."""

import json
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import chain, repeat

import pytest

from sayso import Client, Draft, NotFound, Unavailable
from sayso.node.doors.client import remote
from sayso.node.doors.wire import Busy


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        step = next(self.server.script)
        if step == "slow":
            self.rfile.read()  # Until the client hangs up.
        elif step != "silent":
            code, status = ("not_found", 404) if step == "answer" else ("unavailable", 503)
            self.send_response_only(status)
            self.end_headers()
            self.wfile.write(json.dumps({"error": {"code": code, "message": step, "reason": step}}).encode())


@pytest.fixture
def scripted(monkeypatch):
    """Gives a client, and the bodies that it has sent. The script's last step repeats, and "answer" is a NotFound."""
    monkeypatch.setitem(remote._PAUSES_S, Busy, (0.02, 0.1))

    def start(*script, **options):
        server = stack.enter_context(HTTPServer(("127.0.0.1", 0), Scripted))
        server.bodies, server.script = [], chain(script, repeat(script[-1]))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        stack.callback(server.shutdown)
        client = Client(url=f"http://127.0.0.1:{server.server_port}", token="t", **options)
        return stack.enter_context(client), server.bodies

    with ExitStack() as stack:
        yield start


def test_every_try_of_a_write_has_the_same_request_ids(scripted):
    client, bodies = scripted("silent", "busy", "stopping", "busy", "answer", retry_for=60)
    with pytest.raises(NotFound):
        client.add_many([Draft("One"), Draft("Two", request_id="mine")])
    first, second = (draft["request_id"] for draft in bodies[0]["drafts"])
    assert (bodies, len(first), second) == ([bodies[0]] * 5, 32, "mine")


def test_a_call_that_is_not_repeatable_is_repeated_only_while_the_node_is_busy(scripted):
    client, bodies = scripted("busy", "silent", "answer", retry_for=60)
    with pytest.raises(Unavailable, match="did not answer"):
        client.create_token("ana")
    assert len(bodies) == 2


@pytest.mark.parametrize("step", ["busy", "silent", "stopping"])
def test_with_no_time_for_retries_there_is_one_try(scripted, step):
    client, bodies = scripted(step, "answer", retry_for=0)
    with pytest.raises(Unavailable):
        client.add("Once")
    assert len(bodies) == 1


@pytest.mark.parametrize(("step", "options"), [("silent", {"retry_for": 1}), ("busy", {"timeout": 1})])
def test_a_client_keeps_trying_for_as_long_as_it_was_told(scripted, step, options):
    client, bodies = scripted(step, **options)
    began = time.monotonic()
    with pytest.raises(Unavailable):
        client.add("Never stored")
    assert (1 <= time.monotonic() - began < 30, len(bodies) > 1) == (True, True)


def test_a_call_that_times_out_is_not_repeated(scripted):
    client, bodies = scripted("slow", timeout=0.5, retry_for=60)
    with pytest.raises(Unavailable, match="in time"):
        client.add("Slow")
    assert len(bodies) == 1

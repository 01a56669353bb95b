"""Bodies that stall or are never read. The node is in this process, so that its patience can be shortened."""

import http.client
from contextlib import ExitStack, closing, suppress
from itertools import repeat

import pytest

from sayso import Client
from sayso.node.doors.http import bodies
from tests.limits.capped import MIB
from tests.support.cluster import LOOPBACK, NO_MODELS


@pytest.fixture
def send(tmp_path):
    def request(method, path, body, **headers):
        connection = stack.enter_context(closing(http.client.HTTPConnection(address, timeout=60)))
        with suppress(ConnectionError):
            connection.request(method, path, body, {"Authorization": f"Bearer {token}", **headers})
        return connection

    with Client.embed(tmp_path, name="a", settings=LOOPBACK | NO_MODELS) as node, ExitStack() as stack:
        address, token = node.status().api, (tmp_path / "token").read_text().strip()
        yield request


def test_callers_that_stall_are_refused_and_lose_their_turn(send, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(bodies, "PATIENCE_S", 1.0)
        promise = {"Content-Length": str(8 * MIB)}
        stalled = [send("POST", "/v1/batches", b" " * 2 * MIB, **promise) for _ in range(bodies.LARGE_AT_ONCE)]
        for response in (each.getresponse() for each in stalled):
            assert (response.status, b"too slow" in response.read()) == (400, True)
    assert send("POST", "/v1/cells", b'{"text": "Large"}'.ljust(2 * MIB)).getresponse().status == 200


@pytest.mark.parametrize("mebibytes", [8, 1024])
def test_a_body_that_piles_up_unread_does_not_hang_its_caller(send, mebibytes):
    assert send("GET", "/v1/inbox?timeout=0.2", repeat(b" " * MIB, mebibytes)).getresponse().status == 200

"""One connection at a time, sound and unsound. The node is in this process, so that its patience can be shortened."""

import json
import re
import socket
from contextlib import closing, suppress

import pytest
import trio

from sayso import Client, Draft, TooLarge
from sayso.node.doors.client import endpoint
from sayso.node.doors.client.remote import Remote
from sayso.node.doors.http import admission, connection
from tests.limits.crowd import Crowd, answer, request
from tests.support.cluster import LOOPBACK, NO_MODELS
from tests.support.processes import eventually

UNSENT_KIB = 1024


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    path = tmp_path_factory.mktemp("connections")
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(admission, "MAX_UNSENT_KIB", UNSENT_KIB)
        with Client.embed(path, name="a", settings=LOOPBACK | NO_MODELS) as node:
            node.large = node.add_many([Draft(f"n{number}", value="v" * 250_000) for number in range(32)])[0].id
            node.token = (path / "token").read_text().strip()
            node.slow_token = node.create_token("slow", read_only=True).secret
            yield node


@pytest.fixture
def crowd(served, caplog):
    with Crowd(served.status().api) as crowd:
        yield crowd
    assert [record for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


def everything(client):
    with client.makefile("rb") as file:
        return file.read()


def statuses(client):
    return [int(status) for status in re.findall(rb"HTTP/1.1 (\d+)", everything(client))]


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHo"])
def test_a_connection_that_makes_no_request_is_closed(crowd, monkeypatch, sent):
    monkeypatch.setattr(connection, "PATIENCE_S", 0.1)
    assert everything(crowd.send(sent)) == b""


def test_an_unread_answer_keeps_out_other_large_ones_until_it_is_dropped(served, crowd, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_S", 2.0)
    large = request(served.token, f"/v1/cells/{served.large}")
    slow = crowd.send(request(served.token, "/v1/cells"))
    assert slow.recv(1) == b"H"
    status, _, body = answer(crowd.send(large))
    assert (status, json.loads(body)["error"]["reason"], b"1,024 KiB" in body) == (503, "busy", True)
    assert answer(crowd.send(request(served.token, "/v1/trust")))[0] == 200
    eventually(lambda: slow.recv(1) and answer(crowd.send(large))[0] == 200)
    assert len(everything(slow)) < 8_000_000


def test_pipelined_requests_are_answered_in_order(served, crowd):
    paths = ["/v1/inbox?timeout=0.05", "/v1/nowhere", "/v1/whoami"]
    client = crowd.send(b"".join(request(served.token, path) for path in paths))
    client.sendall(request("wrong", "/v1/whoami", Connection="close"))
    assert statuses(client) == [200, 404, 200, 401]


def test_endless_pipelined_requests_are_cut_off(served, crowd):
    probe = request("none", "/healthz")
    assert statuses(crowd.send(probe * 500)) == [200] * connection.MAX_SPARE_REQUESTS
    assert statuses(crowd.send(request(served.token, "/v1/inbox?timeout=1") + probe * 10_000)) == [200]


def test_a_client_that_closes_its_sending_side_is_still_answered(served, crowd):
    client = crowd.send(request(served.token, "/v1/whoami"))
    client.shutdown(socket.SHUT_WR)
    assert answer(client)[0] == 200


def test_a_client_that_expects_it_is_told_to_continue(served, crowd):
    client = crowd.send(request(served.token, "/v1/wait", b"", **{"Content-Length": 2, "Expect": "100-continue"}))
    assert client.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 100"
    client.sendall(b"{}")
    assert answer(client)[0] == 200


@pytest.mark.parametrize("protocol", ["h2c", "websocket"])
def test_an_offer_to_upgrade_is_passed_over(served, crowd, protocol):
    assert answer(crowd.send(request(served.token, "/v1/whoami", Connection="Upgrade", Upgrade=protocol)))[0] == 200


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505),
        (b"GET /caf\xe9 HTTP/1.1\r\nHost: localhost\r\n\r\n", 400),
        (b"GET / HTTP/1.1\r\nHost: localhost\r\n" + b"a: b\r\n" * 100 + b"\r\n", 431),
        (b"GET /" + b"a" * 200_000, 431),
        (
            b"POST /v1/cells HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer TOKEN\r\n"
            b"Transfer-Encoding: chunked\r\n\r\nno size\r\n",
            400,
        ),
    ],
    ids=["HTTP/2", "not ASCII", "many headers", "long path", "bad chunk"],
)
def test_what_is_not_sound_http_1_is_refused(served, crowd, sent, status):
    assert statuses(crowd.send(sent.replace(b"TOKEN", served.token.encode()))) == [status]


def test_a_client_that_leaves_in_the_middle_of_its_body_writes_nothing(served, crowd):
    before = served.status().diffs
    client = crowd.send(request(served.token, "/v1/cells", b'{"text": "Cut short"}', **{"Content-Length": 99}))
    client.shutdown(socket.SHUT_WR)
    with suppress(ConnectionError):
        everything(client)
    assert served.status().diffs == before


def test_a_large_request_that_follows_an_answer_at_once_is_served(served, monkeypatch):
    write = connection.HttpConnection._write

    async def write_and_dawdle(self, data):
        await write(self, data)
        await trio.sleep(0.1)

    monkeypatch.setattr(connection.HttpConnection, "_write", write_and_dawdle)
    with closing(Remote(endpoint.from_url(f"http://{served.status().api}", served.token))) as remote:
        for number in range(2):
            assert remote.call("add", text=f"Large {number}", value="v" * 250_000, expires_at="2000-01-01T00:00:00Z")


def test_a_refusal_that_leaves_the_body_unread_says_that_it_closes(crowd):
    client = crowd.send(b"POST /v1/cells HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n")
    head = client.recv(4096).lower()
    assert (head.startswith(b"http/1.1 401"), b"connection: close" in head) == (True, True)


def test_one_token_s_slow_uploads_leave_a_turn_for_another_s(served, crowd):
    head = "POST /v1/search HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {}\r\nContent-Length: 9000000\r\n\r\n"
    for _ in range(2):
        crowd.send(head.format(served.slow_token).encode())
    with closing(Remote(endpoint.from_url(f"http://{served.status().api}", served.token), timeout_s=20)) as remote:
        drafts = [Draft(f"Bulk {number}", value="v" * 250_000, consent=False) for number in range(5)]
        assert len(remote.call("add_many", drafts=drafts)) == 5
        with pytest.raises(TooLarge, match="URL"):
            remote.call("cells", metadata={"a": "é" * 30_000})

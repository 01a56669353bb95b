"""Thousands of clients that wait, stall or vanish, against real nodes under a cap on memory."""

import json
import resource
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from sayso import Client, Unavailable
from sayso.store.database import Database
from tests.limits.capped import MIB, CappedNode
from tests.limits.crowd import MCP, Crowd, answer, request, tool_call
from tests.support.processes import LOOPBACK, NO_MODELS, STANDINS, eventually

PEAK_MIB = 400


@pytest.fixture
def start(tmp_path, monkeypatch):
    """A node of the test's own. Its classifier waits for as long as `node.hold` exists."""
    node = CappedNode(tmp_path / "a")
    node.hold = tmp_path / "hold"
    monkeypatch.setenv("HOLD", str(node.hold))

    def started(*flags, descriptors=None):
        node.start("--name", "a", *LOOPBACK, *flags)
        node.owner = (node.path / "token").read_text().strip()
        node.reader = node.call("create_token", agent="reader", read_only=True)["secret"]
        if descriptors:
            resource.prlimit(node.popen.pid, resource.RLIMIT_NOFILE, (descriptors, descriptors))
        return node

    yield started
    node.kill()


def hold_the_classifier(start, **options):
    node = start(*STANDINS, "--set", "contradiction.classifier=tests.mcp.held:Pondering", **options)
    node.first = node.call("add", text="The sky over the harbour is blue", wait=True)["id"]
    node.hold.touch()
    node.call("add", text="The sky over the harbour is not blue")
    return node


def stops_in_order(node):
    assert node.peak_mib() < PEAK_MIB
    assert node.json("stop") == {"stopped": True}
    assert node.popen.wait() == 0
    logged = node.log.read_text()
    assert (logged.endswith("INFO stopped\n"), "ERROR" in logged) == (True, False), logged[-2000:]


def assert_busy(client, limit):
    status, headers, body = answer(client)
    error = json.loads(body)["error"]
    assert (status, headers["Retry-After"], error["code"], error["reason"]) == (503, "1", "unavailable", "busy")
    assert limit in error["message"]


@pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 8192, reason="needs `ulimit -Hn` of 8,192")
def test_five_thousand_waiting_requests_and_streams_are_served_or_refused(start):
    # The node inherits the usual soft limit, and must raise it. So does the crowd.
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    node = hold_the_classifier(start)
    kinds = [
        request(node.reader, "/v1/inbox?timeout=60"),
        request(node.reader, "/v1/inbox/stream"),
        request(node.reader, "/v1/events"),
        request(node.reader, "/mcp", **MCP),
        request(node.reader, "/v1/wait", {"timeout": 200}),
        request(node.owner, "/v1/cells", {"text": "The sky over the harbour is not blue", "wait": True}),
        request(node.owner, f"/v1/cells/{node.first}/promote", {}),
        request(node.owner, "/v1/scan", {}),
    ]
    with Crowd(node.api) as crowd:
        for number in range(5000):
            crowd.send(kinds[number % len(kinds)])
        eventually(lambda: None not in crowd.statuses()[-len(kinds) :])
        assert set(crowd.statuses()) == {None, 200, 503}
        assert_busy(crowd.send(kinds[0]), "2,048 streams and long polls")
        assert_busy(crowd.send(kinds[-1]), "1,365 requests in hand")
        assert node.json("status")["backlog"]
        assert answer(crowd.send(request(node.reader, "/v1/trust")))[0] == 200
        print(f"{crowd.statuses()[:5000].count(503):,} refused, and a peak of {node.peak_mib():.0f} MiB")
        node.hold.unlink()
        stops_in_order(node)


def test_with_1024_descriptors_a_reader_and_strangers_shut_nobody_out(start):
    node = start(*NO_MODELS, descriptors=1024)
    before, poll = node.descriptors(), request(node.reader, "/v1/inbox?timeout=60")
    stalls = [b"", b"GET /v1/status HTTP/1.1\r\nHo", request("wrong", "/v1/cells", b"{", **{"Content-Length": 99})]
    with Crowd(node.api) as polls, Crowd(node.api) as strangers, Crowd(node.call("status")["listen"]) as at_the_peers:
        for hidden_behind in (b"", poll * 3):
            for _ in range(300):
                polls.send(poll + hidden_behind)
            eventually(lambda: polls.statuses().count(503) == 300 - 288)
            polls.hang_up()
            eventually(lambda: node.descriptors() <= before, patience_s=30)  # Well within the polls' own timeout.

        for _ in range(300):
            polls.send(poll)
        eventually(lambda: 503 in polls.statuses())
        for number in range(900):
            strangers.send(stalls[number % len(stalls)])
            at_the_peers.send()
        assert_busy(strangers.clients[0], "768 connections")
        assert node.call("add", text="The owner still writes")["created"]
        assert node.call("compact")["bytes_after"]  # It opens files.
        assert node.call("wait")["cells"] == 1
        assert node.descriptors() < 1000
        with Client(node.path, token=node.reader, retry_for=0) as impatient, pytest.raises(Unavailable) as refused:
            impatient.inbox(timeout=1)
        assert refused.value.reason == "busy"
        stops_in_order(node)
        assert Counter(json.loads(answer(each)[2])["error"]["reason"] for each in polls.clients) == {
            "stopping": 288,
            "busy": 12,
        }


def test_a_client_outlasts_a_full_node_and_its_six_hundred_writes_are_each_stored_once(start):
    node = hold_the_classifier(start, descriptors=2048)
    with Client(node.path) as client, ThreadPoolExecutor(600) as pool:
        writes = [pool.submit(client.add, f"n{number}", namespace=f"n{number}", wait=True) for number in range(600)]
        eventually(lambda: node.call("status")["cells"] >= 2 + 448)  # This token's share of the places.
        node.hold.unlink()
        assert {write.result().created for write in writes} == {True}
    assert node.call("status")["cells"] == 602


def test_answers_that_nobody_reads_and_bodies_just_short_of_large_take_bounded_memory(start):
    node = start(*NO_MODELS)
    node.call("add_many", drafts=[{"text": f"n{number}", "value": "v" * 250_000} for number in range(32)])
    with Crowd(node.api) as unread, Crowd(node.api) as unfinished:
        for _ in range(500):
            unread.send(request(node.reader, "/v1/cells"))
        for _ in range(500):
            client = unfinished.send(request(node.reader, "/v1/search", b"", **{"Content-Length": MIB}))
            client.setblocking(False)
            client.send(b" " * (MIB - 1))
        eventually(lambda: unread.statuses().count(200) >= 6)
        assert len(node.call("cells")) == 32
        assert node.post("/v1/cells", b'{"text": "Padded"}'.ljust(MIB))[0] == 200
        assert answer(unread.send(tool_call(node.reader, "recall", query="padded")))[0] == 200
        stops_in_order(node)


def test_stalled_tls_handshakes_and_readers_neither_shut_a_caller_out_nor_delay_the_stop(start):
    node = start(*NO_MODELS, "--set", "api.tls=on", descriptors=512)
    node.call("add_many", drafts=[{"text": f"n{number}", "value": "v" * 250_000} for number in range(32)])
    with Crowd(node.api) as crowd:
        unread = crowd.send(request(node.reader, "/v1/cells"), tls=node.path / "api.crt")
        assert unread.recv(12) == b"HTTP/1.1 200"
        for number in range(600):
            crowd.send(b"\x16\x03\x01\x02\x00\x01"[: number % 7])
        assert node.call("status")["cells"] == 32
        stops_in_order(node)


def test_a_node_whose_commit_will_not_end_says_that_it_is_stopping_and_then_stops(start):
    node = start(*NO_MODELS)
    kept = node.call("add", text="Acknowledged")["id"]
    with Crowd(node.api) as crowd, closing(Database(node.path / "data.mdb")) as database:

        def while_the_writer_is_locked_out(txn):
            crowd.send(request(node.owner, "/v1/cells", {"text": "Never answered"}))
            node.call("status")
            node.popen.terminate()
            eventually(lambda: not (node.path / "api.address").exists())
            with pytest.raises(Unavailable, match="is stopping"):
                node.call("status")
            assert node.popen.wait(60) == 0

        database.write(while_the_writer_is_locked_out)
        assert crowd.statuses() == [0]
    assert "no node is running" in node.run("status").stderr
    assert [cell["id"] for cell in node.start().call("cells")] == [kept]

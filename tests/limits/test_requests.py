"""Each limit of a request, sent to a real node: at it, one past it, and far past it."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import pytest

from tests.limits.capped import MIB
from tests.support.processes import eventually

TEXT, JSON, DEPTH, BATCH, REQUEST = 16_384, 262_144, 32, 10_000, 32 * MIB
MCP = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


def text_of(size, label=""):
    return label + ("word " * size)[: size - len(label) - 1] + "."


def filled(start, item, end):
    """A request as large as is allowed, of the smallest items."""
    return start + (item + b",") * ((REQUEST - 200) // (len(item) + 1)) + item + end


# For each limit: the fields of a cell that is this much over it, and the words that name it.
CELL_LIMITS = {
    "text": (lambda over: {"text": text_of(TEXT + over)}, "16,384 bytes"),
    "text in bytes": (lambda over: {"text": "é" * (TEXT // 2) + "x" * over}, "16,384 bytes"),
    "value": (lambda over: {"value": "v" * (JSON - 2 + over)}, "262,144 bytes"),
    "value plus metadata": (
        lambda over: {"value": "v" * (JSON // 2 - 2), "metadata": {"m": "m" * (JSON // 2 - 8 + over)}},
        "262,144 bytes",
    ),
    "depth of a value": (lambda over: {"value": nested(DEPTH + over)}, "32 deep"),
    "depth of metadata": (lambda over: {"metadata": {"m": nested(DEPTH - 1 + over)}}, "32 deep"),
    "digits": (lambda over: {"value": 10 ** (639 + over)}, "640 digits"),
    "tags": (lambda over: {"tags": [f"t{number}" for number in range(64 + over)]}, "limit of 64"),
    "tag": (lambda over: {"tags": ["t" * (128 + over)]}, "128 bytes"),
    "key": (lambda over: {"key": "k" * (1024 + over)}, "1,024 bytes"),
    "source": (lambda over: {"source": "s" * (2048 + over)}, "2,048 bytes"),
    "namespace": (lambda over: {"namespace": "n" * (255 + over)}, "255 bytes"),
}


@pytest.mark.parametrize("limit", CELL_LIMITS)
def test_a_cell_at_a_limit_is_kept_whole_and_one_past_it_spoils_its_batch(node, limit):
    fields, name = CELL_LIMITS[limit]
    at, past = ({"text": limit} | fields(over) for over in (0, 1))
    assert name in node.refuses("/v1/cells", past)
    message = node.refuses("/v1/batches", {"drafts": [{"text": "Before it"}, past, {"text": "After it"}]})
    assert (message.startswith("item 2"), name in message) == (True, True)
    status, written = node.post("/v1/cells", at)
    assert status == 200
    assert node.call("get", cell_id=written["id"]).items() >= at.items()


@pytest.mark.parametrize(("path", "field"), [("/v1/search", "query"), ("/v1/ask", "question"), ("/v1/check", "claim")])
def test_a_query(node, path, field):
    assert node.post(path, {field: text_of(TEXT)})[0] == 200
    for size in (TEXT + 1, 8 * MIB):
        assert "16,384 bytes" in node.refuses(path, {field: text_of(size)})


def test_a_batch(node):
    drafts = [{"text": f"n{number}", "namespace": "batch"} for number in range(BATCH + 1)]
    for path in ("/v1/batches", "/v1/batches/each"):
        assert "limit of 10,000" in node.refuses(path, {"drafts": drafts})
    assert "item 10000" in node.refuses("/v1/batches", {"drafts": [*drafts[2:], {"text": text_of(TEXT + 1)}]})
    status, written = node.post("/v1/batches", {"drafts": drafts[1:]})
    assert (status, len(written)) == (200, BATCH)
    assert node.call("namespaces", namespace="batch") == [{"name": "batch", "cells": BATCH}]


def test_a_request(node):
    assert node.post("/v1/cells", b'{"text": "Padded"}'.ljust(REQUEST))[0] == 200
    over = b'{"text": "Padded more"}'.ljust(REQUEST + 1)
    for body in (over, iter([over])):
        assert "32 MiB" in node.refuses("/v1/cells", body)


def test_a_full_batch_of_the_largest_texts_is_refused_and_as_many_as_fit_a_request_are_stored(node):
    def drafts(count):
        return (b'{"text": "%b"}' % text_of(TEXT, f"n{number} ").encode() for number in range(count))

    whole = b'{"drafts": [%b]}' % b",".join(drafts(BATCH))
    assert "32 MiB" in node.refuses("/v1/batches", whole)
    status, written = node.post("/v1/batches", b'{"drafts": [%b]}' % b",".join(drafts(2040)))
    assert (status, sum(cell["created"] for cell in written)) == (200, 2040)


@pytest.mark.parametrize(
    ("path", "parts", "name"),
    [
        ("/v1/batches", (b'{"drafts":[', b'{"text":"a"}', b"]}"), "10,000"),
        ("/v1/batches/each", (b'{"drafts":[', b'{"text":"a"}', b"]}"), "10,000"),
        ("/v1/batches", (b'{"drafts":[', b"{}", b"]}"), "10,000"),
        ("/v1/diffs", (b'{"diffs":[', b'"abcd"', b"]}"), "10,000"),
        ("/v1/cells", (b'{"text":"\\\\","value":[', b'{"":{"":[]}}', b"]}"), "1,000,000"),
        ("/v1/cells", (b'{"text":"\\"","tags":[', b'"ab"', b"]}"), "1,000,000"),
    ],
    ids=["batch", "each", "empty items", "diffs", "value", "tags"],
)
def test_millions_of_tiny_items(node, path, parts, name):
    assert name in node.refuses(path, filled(*parts))


def test_the_number_of_values_in_a_request(node):
    def body(values):
        """Five values that are not zeros, and a text full of marks that must not count."""
        return b'{"drafts":[{"text":"%b","value":[%b0]}]}' % (b',[\\"' * 1000, b"0," * (values - 6))

    assert "262,144 bytes" in node.refuses("/v1/batches", body(1_000_000))
    assert "1,000,000" in node.refuses("/v1/batches", body(1_000_001))


@pytest.mark.parametrize("opening", [b"[", b'{"a":'])
@pytest.mark.parametrize("depth", [900, 100_000])
def test_nesting_far_too_deep(node, opening, depth):
    value = opening * depth + b"0" + (b"]" if opening == b"[" else b"}") * depth
    assert "32" in node.refuses("/v1/cells", b'{"text": "Deep", "value": %b}' % value)
    assert "32" in node.refuses("/v1/batches", b'{"drafts": [{"text": "Deep", "metadata": {"m": %b}}]}' % value)


@pytest.mark.parametrize(
    ("path", "headers", "status", "cause"),
    [
        ("/v1/batches", {}, 413, "32 MiB"),
        ("/v1/batches", {"Content-Length": str(2**50)}, 413, "32 MiB"),
        ("/v1/batches", {"Authorization": "Bearer wrong"}, 401, "token"),
        ("/v1/nowhere", {}, 404, "no route"),
        ("/mcp", MCP, 413, "MiB"),
    ],
    ids=["chunked", "declared", "wrong token", "no route", "mcp"],
)
def test_an_endless_body_is_answered_and_its_connection_let_go(node, path, headers, status, cause):
    before = node.descriptors()
    chunks = repeat(b" " * MIB, 1024)  # As good as endless, and a node that takes it all fails the test.
    assert cause in node.refuses(path, chunks, status, headers)
    assert next(chunks, None)
    eventually(lambda: node.descriptors() <= before)


def test_mcp_with_millions_of_tiny_items(node):
    start = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"remember","arguments":{"tags":['
    assert "limit" in node.refuses("/mcp", filled(start, b"{}", b"]}}}"), headers=MCP)


def test_many_of_the_largest_requests_at_once(node):
    body = b'{"text": "%b"}' % (b"x" * (REQUEST - 100))
    with ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: node.post("/v1/cells", body), range(12)))
    assert {(status, "16,384 bytes" in answer["error"]["message"]) for status, answer in answers} == {(413, True)}


def test_a_large_request_that_stalls_holds_up_no_other(node):
    with node.connect() as one, node.connect() as other:
        for stalled in (one, other):
            stalled.request(
                "POST", "/v1/batches", b" " * (REQUEST // 2), node.headers | {"Content-Length": str(REQUEST)}
            )
        assert node.post("/v1/cells", {"text": "Small"})[0] == 200
    assert node.post("/v1/cells", b'{"text": "Large"}'.ljust(REQUEST))[0] == 200

import inspect
import re
from unittest.mock import Mock

import httpx2
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sayso import Node
from sayso.node.core.operations import OPERATIONS
from sayso.node.doors.wire import MAX_REQUEST_BYTES
from sayso.node.memory import tokens


@pytest.fixture
async def http(cluster):
    node = await cluster.start("a", {"api.enabled": True, "api.hosts": "memory.example"})
    headers = {"Authorization": f"Bearer {(cluster.root / 'a' / 'token').read_text().strip()}"}
    async with httpx2.AsyncClient(
        base_url=f"http://{(await node.status()).api}", headers=headers, trust_env=False
    ) as client:
        yield client


def paths(routes):
    return [(route.method, re.sub(r"{\w+}", "abcd", route.path)) for route in routes]


def test_every_operation_has_a_route():
    operations = {name for name, _ in inspect.getmembers(Node, inspect.iscoroutinefunction) if not name.startswith("_")}
    assert operations == set(OPERATIONS)


async def test_the_times_of_a_fact_are_in_the_document_and_in_a_query(http):
    document = (await http.get("/v1/openapi.json")).json()
    shapes = document["components"]["schemas"]
    assert {"said_at", "key_taken", "outdated_by", "outdates"} < shapes["Cell"]["properties"].keys()
    assert {"earlier", "near"} < shapes["Answer"]["properties"].keys()
    assert "as_of" in [each["name"] for each in document["paths"]["/v1/cells"]["get"]["parameters"]]
    await http.post("/v1/cells", json={"text": "Tea is at four.", "said_at": "2024-03-10T09:00:00Z"})
    for as_of, count in (("2024-03-10T11:00:00+02:00", 1), ("2024-03-10T10:59:59+02:00", 0)):
        assert len((await http.get("/v1/cells", params={"as_of": as_of})).json()) == count
    for refused in (
        await http.get("/v1/cells", params={"as_of": "2024-03-10"}),
        await http.post("/v1/cells", json={"text": "Tea is at six.", "said_at": "2999-01-01T00:00:00Z"}),
    ):
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "invalid")


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Basic b3duZXI=", b"Bearer \xe9"])
async def test_nothing_but_the_probes_answers_without_the_right_token(http, authorization):
    for method, path in [*paths(OPERATIONS.values()), ("GET", "/metrics")]:
        response = await http.request(method, path, headers={"Authorization": authorization})
        assert (response.status_code, response.json()["error"]["code"]) == (401, "unauthorized"), path
    for path in ("/healthz", "/readyz"):
        assert (await http.get(path, headers={"Authorization": authorization})).status_code == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.rebound.example:80"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "Memory.Example"}, 200),
    ],
)
async def test_host_and_origin_are_checked(http, headers, status):
    assert (await http.get("/v1/status", headers=headers)).status_code == status


async def test_a_request_s_token_is_looked_up_once(http, monkeypatch):
    monkeypatch.setattr(tokens, "access_of", spy := Mock(wraps=tokens.access_of))
    assert (await http.post("/v1/cells", json={"text": "Tea is at four."})).status_code == 200
    assert spy.call_count == 1


async def test_an_agent_s_token_writes_under_one_name_until_it_is_revoked(http):
    theirs = (await http.post("/v1/cells", json={"text": "Builds are slow", "agent": "ben"})).json()
    made = (await http.post("/v1/tokens", json={"agent": "ana"})).json()
    ana = {"Authorization": f"Bearer {made['secret']}"}
    own = (await http.post("/v1/cells", json={"text": "Builds are not slow", "wait": True}, headers=ana)).json()
    batch = (await http.post("/v1/batches", json={"drafts": [{"text": "two"}]}, headers=ana)).json()
    assert (own["author"], batch[0]["author"]) == ("ana@a", "ana@a")
    for path, body in [
        ("/v1/cells", {"text": "x", "agent": "ally"}),
        ("/v1/batches", {"drafts": [{"text": "x"}, {"text": "y", "agent": "owner"}]}),
        (f"/v1/cells/{own['id']}/confirm", {"agent": "ally"}),
        (f"/v1/cells/{theirs['id']}/forget", {}),
        (f"/v1/cells/{theirs['id']}/forget", {}),
        (f"/v1/disputes/{own['disputes'][0]['id']}/resolve", {"verdict": "dismiss"}),
    ]:
        assert (await http.post(path, json=body, headers=ana)).status_code == 403, path
    for method, path in paths(route for route in OPERATIONS.values() if route.owner_only):
        assert (await http.request(method, path, headers=ana)).status_code == 403, path
    assert [token["secret"] for token in (await http.get("/v1/tokens")).json()] == [None]
    await http.delete(f"/v1/tokens/{made['id'][:8]}")
    assert (await http.get("/v1/status", headers=ana)).status_code == 401


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/v1/cells", b"{", 400, "JSON"),
        ("POST", "/v1/cells", b"[]", 400, "JSON object"),
        ("POST", "/v1/cells", b'{"text": "\xff"}', 400, "JSON"),
        ("POST", "/v1/cells", b'{"text": "\\ud800"}', 400, "JSON"),
        ("POST", "/v1/cells", b"{}", 400, "text"),
        ("POST", "/v1/cells", b'{"text": "x", "colour": 1}', 400, "colour"),
        ("POST", "/v1/cells", b'{"text": "x", "expires_at": "soon"}', 400, "expires_at"),
        ("POST", "/v1/cells?agent=ana", b'{"text": "x"}', 400, "JSON body"),
        ("POST", "/v1/cells", b'{"text": "x", "value": ' + b"[" * 100_000, 413, "32"),
        ("POST", "/v1/cells", b'{"text": "' + b"x" * 16385 + b'"}', 413, "16,384"),
        ("POST", "/v1/search", b'{"query": ""}', 400, "empty"),
        ("POST", "/v1/wait", b'{"timeout": -1}', 400, "timeout"),
        ("GET", "/v1/cells?limit=lots", None, 400, "limit"),
        ("GET", "/v1/cells?limit=0", None, 400, "limit"),
        ("GET", "/v1/cells/abcd", None, 404, "no cell"),
        ("GET", "/v1/ledger?author=nobody", None, 404, "no author"),
        ("GET", "/v2/cells", None, 404, "no route"),
        ("PUT", "/v1/cells", None, 405, "no route"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
async def test_a_bad_request_is_told_what_is_wrong(http, method, path, body, status, cause):
    response = await http.request(method, path, content=body)
    assert response.status_code == status
    assert cause in response.json()["error"]["message"]


async def test_a_request_over_the_limit_is_refused_without_being_kept(http):
    async def endless():
        for _ in range(MAX_REQUEST_BYTES // 2**20 + 8):
            yield b" " * 2**20

    response = await http.post("/v1/batches", content=endless())
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


async def test_metrics_count_what_happened(http, cluster):
    b = await cluster.start("b", {"contradiction.enabled": False})
    await cluster.settle()
    await b.add("The disk is full", agent="ana")
    await b.add("The disk is not full", agent="ben")
    await cluster.settle()
    families = text_string_to_metric_families((await http.get("/metrics")).text)
    values = {
        (sample.name, *sorted(sample.labels.values())): sample.value for each in families for sample in each.samples
    }
    assert values["sayso_detections_total", "contradicts", "negation"] == 1
    assert values["sayso_candidates_considered_total",] == 1
    assert values["sayso_check_seconds_count",] == 2
    assert (values["sayso_backlog",], values["sayso_peers",], values["sayso_cells",]) == (0, 1, 2)
    assert values["sayso_diffs_received_total",] >= 2
    assert values["sayso_diffs_sent_total",] >= 2

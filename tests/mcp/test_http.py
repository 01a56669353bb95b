"""Who is let in at /mcp, and as whom."""

import http.client
import json
import signal
import subprocess
import sys
from contextlib import closing

import httpx2

from sayso import Node
from sayso.node.doors.http import server
from sayso.node.doors.wire import MAX_REQUEST_BYTES
from tests.mcp.support import bearer, over_http, url_of
from tests.support.processes import STANDINS, eventually

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
ACCEPT = {"Accept": "application/json, text/event-stream"}


def post(node, headers, query=""):
    return httpx2.post(f"{url_of(node)}/mcp{query}", json=PING, headers=ACCEPT | headers, trust_env=False, timeout=60)


def test_the_door_has_the_apis_checks(node):
    owner = bearer(node)
    assert post(node, owner).status_code == 200
    assert post(node, {}).status_code == 401
    assert post(node, bearer(node, "sayso_unknown")).status_code == 401
    assert post(node, owner | {"Host": "other.example"}).status_code == 403
    assert post(node, owner | {"Origin": "http://other.example"}).status_code == 403
    assert "not a namespace" in post(node, owner, "?ns=a//b").text
    assert "only parameter" in post(node, owner, "?namespace=a").text

    connection = http.client.HTTPConnection(url_of(node).removeprefix("http://"), timeout=30)
    connection.request("POST", "/mcp", headers=owner | {"Content-Length": str(MAX_REQUEST_BYTES + 1)})
    refusal = connection.getresponse()
    assert (refusal.status, b"32 MiB" in refusal.read()) == (413, True)
    connection.close()


async def test_the_owners_token_never_makes_a_model_the_owner(node, namespace):
    node.call("add", text="The door is shut.", agent="ana", namespace=namespace)
    async with over_http(node, namespace=namespace) as model:
        written = await model.remember(text="The door is not shut.")
        assert node.call("get", cell_id=written["id"])["author"] == "mcp@desk"
        assert "only a judge" in await model.error("resolve", id=written["disputes"][0]["id"], verdict="dismiss")
    assert "may not act as owner" in post(node, bearer(node) | {"Sayso-Agent": "owner"}).text


async def test_a_token_decides_the_agent_and_its_scope(node, namespace):
    outside = node.call("add", text="Salaries rise in May.", namespace=f"{namespace}-other")
    fenced = node.call("create_token", agent="fenced", namespaces=[namespace])
    reader = node.call("create_token", agent="reader", read_only=True)
    async with over_http(node, token=fenced["secret"]) as one, over_http(node, token=reader["secret"]) as other:
        written = await one.remember(text="Lunch is at noon.")
        (seen,) = (await one.recall())["cells"]
        assert (seen["author"], seen["namespace"]) == ("fenced@desk", namespace)
        assert "Salaries" not in json.dumps(await one.recall(query="Salaries rise in May."))
        assert "no cell" in await one.error("recall", id=outside["id"])
        assert "no cell" in await one.error("revise", id=outside["id"], text="No.")
        assert "limited to" in await one.error("remember", text="No.", namespace="elsewhere")

        assert (await other.recall(id=outside["id"]))["cell"]["text"] == outside["text"]
        assert "read-only" in await other.error("remember", text="No.")
        assert "read-only" in await other.error("confirm", id=written["id"])
    assert post(node, bearer(node, fenced["secret"]) | {"Sayso-Agent": "ana"}).status_code == 403
    node.call("revoke_token", token_id=fenced["id"])
    assert post(node, bearer(node, fenced["secret"])).status_code == 401


def test_a_node_stops_cleanly_with_a_call_in_flight(processes, tmp_path, monkeypatch):
    monkeypatch.setenv("HOLD", str(tmp_path / "hold"))
    node = processes.found("slow", *STANDINS, "--set", "contradiction.classifier=tests.mcp.held:Pondering")
    node.call("add", text="The lift works.", wait=True)
    (tmp_path / "hold").touch()
    call = PING | {
        "method": "tools/call",
        "params": {"name": "remember", "arguments": {"text": "The lift never works."}},
    }
    with closing(http.client.HTTPConnection(url_of(node).removeprefix("http://"), timeout=30)) as connection:
        connection.request(
            "POST", "/mcp", json.dumps(call), bearer(node) | ACCEPT | {"Content-Type": "application/json"}
        )
        eventually(lambda: node.call("status")["cells"] == 2)
        node.popen.send_signal(signal.SIGTERM)
        assert node.popen.wait(30) == 0
    assert node.log.read_text().endswith("INFO stopped\n")
    assert "ERROR" not in node.log.read_text()


def test_a_node_does_not_import_the_sdk_until_it_is_asked_to():
    code = "import sys, sayso.node.doors.http.server, sayso.node.commands.serve; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 0


async def test_a_node_without_the_extra_says_how_to_get_it(tmp_path, monkeypatch):
    server._import_mcp.cache_clear()  # An earlier test in this process may have loaded it.
    monkeypatch.setitem(sys.modules, "mcp.server.streamable_http_manager", None)
    monkeypatch.delitem(sys.modules, "sayso.node.doors.mcp.server", raising=False)
    monkeypatch.delattr("sayso.node.doors.mcp.server", raising=False)
    settings = {"contradiction.enabled": False, "embedding.enabled": False}
    loopback = {"node.listen": "127.0.0.1:0", "api.listen": "127.0.0.1:0"}
    async with Node.open(tmp_path, settings=settings | loopback) as node, httpx2.AsyncClient(trust_env=False) as http:
        headers = {"Authorization": f"Bearer {(tmp_path / 'token').read_text().strip()}"}
        refusal = await http.post(f"http://{(await node.status()).api}/mcp", json=PING, headers=headers)
    assert (refusal.status_code, "pip install '.[mcp]'" in refusal.text) == (503, True)

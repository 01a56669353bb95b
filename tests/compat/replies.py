"""Commands and MCP tools publish no schema of their results, so real calls are kept, with the fields that came back."""

import json

import httpx2
from click.testing import CliRunner

from sayso.node.commands.main import sayso


def calls(node):
    """In an order in which each succeeds on the frozen directory."""
    dispute, cell = node.conflicts(namespace="ops")[0], node.search("cache-01")[0].id
    other, task = node.search("standup")[0].id, node.search("signing certificate")[0].id
    question, claim = "Are canary deploys enabled?", "Sessions live on cache-01"
    commands = [
        *(["status"], ["wait"], ["list"], ["conflicts"], ["trust"], ["policy"], ["review"], ["audit"], ["export"]),
        *(["get", dispute.new.id], ["search", "canary"], ["ask", question], ["check", claim], ["history", other]),
        *(["links", task], ["lookup", "db.pool", "--ns", "team/billing"], ["inbox", "--as", "ana"], ["brief"]),
        ["scan", "--no-sweep"],
        ["add", "Releases are signed", "--as", "ivy", "--ns", "ops", "--type", "decision", "--wait"],
        ["import", "-"],
        ["import", "-", "--dry-run"],
        ["confirm", cell, "--as", "ivy"],
        ["link", cell, "about", other],
    ]
    tools = [
        ("remember", {"text": "Tags are immutable"}),
        ("recall", {"query": "canary"}),
        ("ask", {"question": question}),
        ("check_claim", {"claim": claim}),
        ("conflicts", {}),
        ("inbox", {}),
        ("confirm", {"id": cell}),
        ("link", {"source": other, "verb": "about", "target": task}),
        ("revise", {"id": task, "text": "Rotate both certificates"}),
        ("resolve", {"id": dispute.id, "verdict": "dismiss"}),
        ("retract", {"id": other}),
    ]
    last = [["resolve", dispute.id, "replaces"], ["retract", cell], ["forget", cell]]
    return [
        *({"command": command} for command in commands),
        *({"tool": name, "arguments": arguments} for name, arguments in tools),
        *({"command": command} for command in last),
    ]


def fields_of(call, node, directory):
    reply = _command(call["command"], directory) if "command" in call else _tool(call, node, directory)
    return sorted(set(_paths(reply, "")))


def _command(arguments, directory):
    done = CliRunner().invoke(
        sayso, [*arguments, "--dir", str(directory), "--json"], input='{"text": "Imported"}', catch_exceptions=False
    )
    assert done.exit_code == 0, (arguments, done.output)
    return json.loads(done.stdout)


def _tool(call, node, directory):
    headers = {
        "Authorization": f"Bearer {(directory / 'token').read_text().strip()}",
        "Sayso-Agent": "cy",  # A judge.
        "Accept": "application/json, text/event-stream",
    }
    parameters = {"name": call["tool"], "arguments": call["arguments"]}
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
    url = f"http://{node.status().api}/mcp"
    result = httpx2.post(url, json=request, headers=headers, trust_env=False, timeout=120).json()["result"]
    assert not result.get("isError"), (call, result)
    return json.loads(result["content"][0]["text"])


def _paths(value, path):
    if isinstance(value, dict):
        for name, each in value.items():
            if len(name) == 64:  # An id, and no field.
                continue
            yield f"{path}.{name}"
            yield from _paths(each, f"{path}.{name}")
    elif isinstance(value, list):
        for each in value:
            yield from _paths(each, f"{path}[]")

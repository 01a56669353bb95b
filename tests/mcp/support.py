"""The SDK's own client, against real node processes."""

import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from tests.support.processes import SAYSO

ROOT = Path(__file__).parents[2]

# For every node that a proxy starts.
SETTINGS = {
    "PYTHONPATH": str(ROOT),
    "SAYSO_NODE_LISTEN": "127.0.0.1:0",
    "SAYSO_API_LISTEN": "127.0.0.1:0",
    "SAYSO_EMBEDDING_MODEL": "tests.support.standins:WordEmbedder",
    "SAYSO_CONTRADICTION_CLASSIFIER": "tests.support.standins:NegationClassifier",
}


class Model:
    """Calls tools as methods, and reads their JSON."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, tool):
        async def call(**arguments):
            result = await self.client.call_tool(tool, arguments)
            assert not result.is_error, result.content[0].text
            return json.loads(result.content[0].text)

        return call

    async def error(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content[0].text
        return json.loads(result.content[0].text)["message"]


@asynccontextmanager
async def running(command, variables=None, mode="auto"):
    server = StdioServerParameters(command=command[0], args=command[1:], env=SETTINGS | (variables or {}))
    with open(os.devnull, "w") as errors:  # noqa: ASYNC230, PTH123
        async with Client(stdio_client(server, errors), mode=mode) as client:
            yield Model(client)


def over_stdio(path, agent, *flags, variables=None, mode="auto"):
    return running([*SAYSO, "mcp", "--dir", str(path), "--as", agent, *flags], variables, mode)


@asynccontextmanager
async def connected(url, headers, mode="auto"):
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield Model(client)


def over_http(node, agent=None, *, token=None, namespace=None, mode="auto"):
    headers = bearer(node, token) | ({"Sayso-Agent": agent} if agent else {})
    return connected(f"{url_of(node)}/mcp" + (f"?ns={namespace}" if namespace else ""), headers, mode)


def url_of(node):
    return "http://" + (node.path / "api.address").read_text().strip()


def bearer(node, token=None):
    return {"Authorization": f"Bearer {token or (node.path / 'token').read_text().strip()}"}

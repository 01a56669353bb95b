"""Many clients on bare sockets, which do only what a test tells them to."""

import http.client
import json
import resource
import select
import socket
import ssl
from contextlib import suppress

from sayso.node.runtime import addresses
from tests.limits.capped import HANG_S

MCP = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}


def request(token, path, body=None, **headers):
    data = json.dumps(body).encode() if isinstance(body, dict) else body
    fields = {"Host": "localhost", "Authorization": f"Bearer {token}"}
    fields |= ({} if data is None else {"Content-Length": len(data)}) | headers
    lines = [
        f"{'GET' if data is None else 'POST'} {path} HTTP/1.1",
        *(f"{name}: {value}" for name, value in fields.items()),
    ]
    return "\r\n".join([*lines, "", ""]).encode() + (data or b"")


def tool_call(token, name, **arguments):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    return request(token, "/mcp", call, **MCP)


def answer(client):
    """The status, the headers and the body."""
    with http.client.HTTPResponse(client) as response:
        response.begin()
        return response.status, response.headers, response.read()


def status_so_far(client):
    """Without taking anything from the socket. None if nothing has come, and 0 if it was closed with no answer."""
    poller = select.poll()
    poller.register(client, select.POLLIN)
    if not poller.poll(0):
        return None
    with suppress(ConnectionError):
        return int(client.recv(12, socket.MSG_PEEK)[9:] or 0)
    return 0


class Crowd:
    def __init__(self, address):
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        self.address = addresses.split(address)
        self.clients = []

    def send(self, data=b"", *, tls=False):
        client = socket.create_connection(self.address, HANG_S)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(tls)
            client = context.wrap_socket(client, server_hostname=self.address[0])
        self.clients.append(client)
        with suppress(ConnectionError):
            client.sendall(data)
        return client

    def statuses(self):
        return [status_so_far(client) for client in self.clients]

    def hang_up(self):
        while self.clients:
            self.clients.pop().close()

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.hang_up()

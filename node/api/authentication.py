"""Who is calling: the token of a request, and the name and origin by which it came."""

import socket
from urllib.parse import unquote

from starlette.requests import Request

from sayso.node import addresses
from sayso.node.access import Access
from sayso.node.api import tokens
from sayso.node.api.routes import AGENT_HEADER
from sayso.node.runtime import Runtime
from sayso.store.errors import Forbidden, Unauthorized


class Authenticator:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._owner_token = tokens.owners(runtime.directory)
        self._hosts = {"localhost", socket.gethostname().lower(), *runtime.settings.api.names}

    def authenticate(self, request: Request) -> Access:
        self.check_origin(request)
        secret, acting_as, runtime = bearer(request), request.headers.get(AGENT_HEADER), self._runtime
        with runtime.database.read() as txn:
            agent = acting_as and unquote(acting_as)
            return tokens.access_of(txn, runtime.identity.name, self._owner_token, secret, agent, runtime.wall_us())

    def check_origin(self, request: Request) -> None:
        """A web page can point a name of its own at this address, but cannot hide the name or its origin."""
        host = request.headers.get("host", "").lower()
        name = host.partition("]")[0][1:] if host.startswith("[") else host.partition(":")[0]
        if name not in self._hosts and not addresses.is_ip(name):
            raise Forbidden(f"this node does not answer to the name {name[:80]!r}: add it to the setting api.hosts")
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Forbidden("a page from another origin may not call this node")


def bearer(request: Request) -> str:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secret.strip():
        raise Unauthorized("send a token in the header `Authorization: Bearer TOKEN`")
    return secret.strip()

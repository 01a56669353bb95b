"""The HTTP API: its routes, on starlette."""

import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

import msgspec
import trio
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from sayso.node.core.operations import OPERATIONS
from sayso.node.doors.console import files
from sayso.node.doors.console.pulse import Pulses
from sayso.node.doors.http import answers, arguments, certificate, openapi
from sayso.node.doors.http.admission import Admission
from sayso.node.doors.http.answers import HEARTBEAT, HEARTBEAT_S, EventStream
from sayso.node.doors.http.authentication import Authenticator, bearer
from sayso.node.doors.http.bodies import Bodies
from sayso.node.doors.http.listener import HttpListener
from sayso.node.doors.http.mcp_route import McpRoute
from sayso.node.memory import tokens, views
from sayso.node.runtime import addresses
from sayso.node.runtime.runtime import Runtime
from sayso.store.errors import Invalid, SaysoError

logger = logging.getLogger("sayso")


@asynccontextmanager
async def serving(runtime: Runtime, listening: socket.socket) -> AsyncIterator[None]:
    host, port = listening.getsockname()[:2]
    tls = certificate.files(runtime.directory, runtime.settings.api, host)
    if not tls and not addresses.is_loopback(host):
        logger.warning("api.tls is off beyond loopback, so tokens and cells cross the network in the clear")
    api = _Api(runtime)
    listener = HttpListener(
        listening, tls and certificate.context(*tls), partial(api.admission.serve, api.application())
    )
    async with trio.open_nursery() as nursery:
        nursery.start_soon(listener.run)
        runtime.api = addresses.join(addresses.from_this_machine(host), port)
        runtime.api_url = f"{'https' if tls else 'http'}://{runtime.api}"
        runtime.directory.publish_api_address(f"{runtime.api}\n{tls[0]}" if tls else runtime.api)
        try:
            yield
        finally:
            runtime.directory.announce_stop()
            api.admission.stop()
            listener.stop()


class _Api:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._bodies = Bodies()
        self._pulses = Pulses(runtime.core)
        self._authenticator = Authenticator(runtime)
        self.admission = Admission(runtime.core, self._authenticator)

    def application(self) -> Starlette:
        by_path: dict[str, dict[str, str]] = {}
        for name, route in OPERATIONS.items():
            by_path.setdefault(route.path, {})[route.method] = name
        routes = [Route(path, self._operation(names), methods=list(names)) for path, names in by_path.items()]
        routes += [Route("/v1/openapi.json", self._document), Route(openapi.STREAM, self._stream)]
        routes += [Route(openapi.EVENTS, self._events), Route("/ui/session", self._session, methods=["POST", "DELETE"])]
        routes += [Route(path, self._console) for path in ("/", "/ui", "/ui/", "/ui/{name}")]
        routes += [Route("/metrics", self._metrics), Route("/healthz", self._alive), Route("/readyz", self._ready)]
        mcp = McpRoute(self.admission, self._authenticator, self._bodies, self._runtime.identity.name)
        handlers = dict.fromkeys((SaysoError, HTTPException, Exception), answers.of_error)
        return Starlette(routes=[*routes, Route("/mcp", mcp)], exception_handlers=handlers)

    def _operation(self, names: dict[str, str]) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            access, name = self._authenticator.access(request), names.get(request.method) or names["GET"]
            if OPERATIONS[name].has_a_body:
                if request.query_params:
                    raise Invalid("this route takes its arguments in a JSON body, not in the URL")
                async with self._bodies.read(request) as body:
                    given = arguments.in_body(body) | request.path_params
                    return answers.as_json(await self.admission.call(request, access, name, given))
            given = arguments.in_query(request, name) | request.path_params
            result = await self.admission.call(request, access, name, given, from_text=True)
            if "timeout" in given:
                self._authenticator.recheck(request)
            logger.debug("answered a request for %s", name)
            return answers.as_json(result)

        return endpoint

    async def _document(self, request: Request) -> Response:
        self._authenticator.access(request)
        return answers.as_json(openapi.document())

    async def _stream(self, request: Request) -> Response:
        asked, access = arguments.in_query(request, "inbox"), self._authenticator.access(request)
        asked["after"] = request.headers.get("last-event-id") or asked.get("after", 0)

        async def next_events(timeout: float) -> bytes:
            page: views.Inbox = await self.admission.call(
                request, access, "inbox", asked | {"timeout": timeout}, from_text=True
            )
            self._authenticator.recheck(request)
            asked["after"] = page.cursor
            events = (b"id: %d\ndata: %b\n\n" % (each.cursor, msgspec.json.encode(each)) for each in page.notices)
            return b"".join(events) or HEARTBEAT

        return EventStream(await next_events(0), partial(next_events, HEARTBEAT_S))

    async def _events(self, request: Request) -> Response:
        next_event = self._pulses.watch(partial(self._authenticator.recheck, request))
        return EventStream(await next_event(), next_event)

    async def _console(self, request: Request) -> Response:
        self._authenticator.check_origin(request)
        if not request.scope["path"].startswith("/ui/"):
            return RedirectResponse("ui/")
        return files.response(request.path_params.get("name", "index.html"))

    async def _session(self, request: Request) -> Response:
        """The bearer token is the one-time code when signing in, and the browser's own when signing out."""
        self._authenticator.check_origin(request)
        secret = bearer(request)
        if request.method == "POST":
            return answers.as_json(
                {"token": await self._runtime.core.commits.commit(partial(tokens.sign_in, code=secret))}
            )
        self._authenticator.access(request)
        await self._runtime.core.commits.commit(partial(tokens.sign_out, secret=secret))
        return answers.as_json({})

    async def _metrics(self, request: Request) -> Response:
        self._authenticator.access(request)
        metrics, status = self._runtime.metrics, self._runtime.core.health.status()
        metrics.backlog.set(status.backlog)
        metrics.cells.set(status.cells)
        metrics.diffs.set(status.diffs)
        metrics.behind.set(status.behind)
        metrics.peers.set(sum(peer.connected for peer in status.peers))
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    # A supervisor's probes carry no token, so these two say one word and nothing about the memory.

    async def _alive(self, request: Request) -> Response:
        self._authenticator.check_origin(request)
        return PlainTextResponse("ok\n")

    async def _ready(self, request: Request) -> Response:
        self._authenticator.check_origin(request)
        ready = not (self._runtime.core.commits.closed or self._runtime.core.commits.problem)
        return PlainTextResponse("ready\n") if ready else PlainTextResponse("not ready\n", 503)

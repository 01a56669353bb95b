"""Calls a node over HTTP. It imports little, because every command pays for what it does."""

import http.client
import os
import random
import select
import time
import weakref
from typing import Any
from urllib.parse import quote, urlencode

import msgspec

from sayso.node.core.operations import OPERATIONS
from sayso.node.doors.client import endpoint
from sayso.node.doors.client.endpoint import RETRY_AFTER_S, Busy, Endpoint, Stopping, Unreachable
from sayso.node.doors.client.wire import AGENT_HEADER, MAX_REQUEST_BYTES, TOO_LARGE
from sayso.node.runtime.directory import Directory
from sayso.store import errors, limits
from sayso.store.errors import Invalid, SaysoError, TooLarge, Unavailable

ANSWER_PATIENCE_S = 300.0
BUSY_PATIENCE_S = 60.0
MAX_IDLE = 16

_ERRORS = {kind.code: kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, SaysoError)}
_REASONS = {kind.reason: kind for kind in (Busy, Stopping)}
_Idle = list[tuple[int, Endpoint, http.client.HTTPConnection]]


class Remote:
    """Threads may share one. A directory's node is looked for at each new connection, since a restart may move it."""

    def __init__(
        self,
        where: Directory | Endpoint,
        *,
        token: str | None = None,
        agent: str | None = None,
        timeout_s: float = ANSWER_PATIENCE_S,
    ) -> None:
        self._where = where
        self._token = token
        self._headers = {"Content-Type": "application/json"} | ({AGENT_HEADER: quote(agent)} if agent else {})
        self._timeout_s = timeout_s
        self._idle: _Idle = []
        weakref.finalize(self, _close_all, self._idle)

    def call(self, operation: str, **arguments: Any) -> Any:
        """The answer as plain JSON. An argument that is None is left to its default."""
        return self.send(operation, arguments, Any)

    def send(self, operation: str, arguments: dict[str, Any], shape: Any, *, patient: bool = True) -> Any:
        """A busy node has done nothing, so a patient caller asks again, at times that differ from other callers'."""
        deadline, pause_s = time.monotonic() + min(self._timeout_s, BUSY_PATIENCE_S), RETRY_AFTER_S
        while True:
            try:
                return self._send_once(operation, arguments, shape)
            except Busy:
                if not patient or time.monotonic() + 2 * pause_s > deadline:
                    raise
            time.sleep(random.uniform(pause_s, 2 * pause_s))
            pause_s = min(2 * pause_s, 4 * RETRY_AFTER_S)

    def close(self) -> None:
        _close_all(self._idle)

    def _send_once(self, operation: str, arguments: dict[str, Any], shape: Any) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        path, body = _request(operation, given)
        there, connection = self._connection()
        waits_s = given["timeout"] if isinstance(given.get("timeout"), int | float) and given["timeout"] > 0 else 0
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(
                1e6 if OPERATIONS[operation].load == "slow" else min(self._timeout_s + waits_s, 1e6)
            )
            headers = self._headers | {"Authorization": f"Bearer {there.token}"}
            connection.request(OPERATIONS[operation].method, there.prefix + path, body, headers)
            response = connection.getresponse()
            answer = response.read()
        except BaseException as error:
            connection.close()
            raise _explain(there, error) from None
        if response.will_close or len(self._idle) >= MAX_IDLE:
            connection.close()
        else:
            self._idle.append((os.getpid(), there, connection))
        return _decode(there, response.status, answer, shape)

    def _connection(self) -> tuple[Endpoint, http.client.HTTPConnection]:
        while True:
            try:
                pid, there, connection = self._idle.pop()
            except IndexError:
                break
            if pid == os.getpid() and not _was_closed(connection):
                return there, connection
            connection.close()
        where, patience_s = self._where, min(self._timeout_s, endpoint.STARTING_PATIENCE_S)
        there = endpoint.of(where, self._token, patience_s) if isinstance(where, Directory) else where
        return there, there.connection()


def _request(operation: str, given: dict[str, Any]) -> tuple[str, bytes | None]:
    route = OPERATIONS[operation]
    in_path = {name: value for name, value in given.items() if f"{{{name}}}" in route.path}
    path = route.path.format(
        **{name: limits.check_id(name.removesuffix("_id"), value) for name, value in in_path.items()}
    )
    rest = {name: value for name, value in given.items() if name not in in_path}
    try:
        if not route.has_a_body:
            plain = msgspec.to_builtins(rest)
            texts = {
                name: msgspec.json.encode(each) if isinstance(each, dict) else each for name, each in plain.items()
            }
            return f"{path}?{urlencode(texts, doseq=True)}", None
        body = msgspec.json.encode(rest)
    except UnicodeEncodeError:
        raise Invalid("an argument is not valid UTF-8") from None
    except (TypeError, OverflowError, RecursionError) as error:
        raise Invalid(f"an argument is not JSON: {error}") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLarge(TOO_LARGE)
    return path, body


def _explain(there: Endpoint, error: BaseException) -> BaseException:
    if hasattr(error, "verify_message"):
        return Unavailable(
            f"the certificate of {there} is not trusted ({error.verify_message}): "
            "copy api.crt from the node's data directory, and name it in SAYSO_CERTIFICATE"
        )
    if isinstance(error, TimeoutError):
        return Unavailable(f"the node at {there} did not answer in time")
    if isinstance(error, OSError | http.client.HTTPException):
        hint = "" if there.secure or there.local else "; beyond loopback it speaks https"
        return Unreachable(f"the node at {there} did not answer: {error}{hint}")
    return error


def _decode(there: Endpoint, status: int, answer: bytes, shape: Any) -> Any:
    if status == 431:
        raise TooLarge("the request's URL and headers are over the limit of 16 KiB: give a shorter filter")
    try:
        if status == 200:
            return msgspec.json.decode(answer, type=shape)
        problem = msgspec.json.decode(answer)["error"]
        named = (status == 503 and _REASONS.get(problem.get("reason"))) or _ERRORS.get(problem["code"], SaysoError)
        failure = named(problem["message"])
    except (ValueError, LookupError, TypeError):
        kind = Unreachable if status in (500, 502, 503, 504) else Unavailable
        raise kind(f"{there} answered with status {status}, and not as a sayso node does") from None
    if isinstance(failure, errors.Refused):
        failure.reason = problem.get("reason")
    raise failure


def _was_closed(connection: http.client.HTTPConnection) -> bool:
    """An idle connection has nothing to read, unless it is the end."""
    if not hasattr(select, "poll"):
        return bool(select.select([connection.sock], [], [], 0)[0])
    poller = select.poll()
    poller.register(connection.sock, select.POLLIN)
    return bool(poller.poll(0))


def _close_all(idle: _Idle) -> None:
    while idle:
        idle.pop()[2].close()

"""Calls the node that runs in a data directory. It imports little, because every command pays for what it does."""

import http.client
import os
import time
from typing import Any
from urllib.parse import urlencode

import msgspec

from sayso.node import addresses
from sayso.node.directory import Directory
from sayso.node.routes import ROUTES
from sayso.store import errors, limits
from sayso.store.errors import Invalid, SaysoError, Unavailable

STARTING_PATIENCE_S = 60.0
ANSWER_PATIENCE_S = 300.0

_UNHURRIED = ("scan", "compact")
_ERRORS = {kind.code: kind for kind in vars(errors).values() if isinstance(kind, type) and issubclass(kind, SaysoError)}


class Remote:
    def __init__(self, directory: Directory) -> None:
        self._address = _find(directory)
        try:
            self._token = os.environ.get("SAYSO_TOKEN", "").strip() or directory.token.read_text("ascii").strip()
        except (OSError, ValueError) as error:
            raise Unavailable(f"cannot read {directory.token} ({error}): set SAYSO_TOKEN") from None
        if not (self._token.isascii() and self._token.isprintable()):
            raise Invalid("the API token has characters that no token has: copy it again")

    def call(self, operation: str, **arguments: Any) -> Any:
        """An argument that is None is left to its default."""
        route = ROUTES[operation]
        given = {name: value for name, value in arguments.items() if value is not None}
        in_path = [name for name in arguments if f"{{{name}}}" in route.path]
        path = route.path.format(
            **{name: limits.check_id(name.removesuffix("_id"), given.pop(name)) for name in in_path}
        )
        body = None
        try:
            if route.method in ("GET", "DELETE"):
                path += "?" + urlencode(given)
            else:
                body = msgspec.json.encode(given)
        except UnicodeEncodeError:
            raise Invalid("an argument is not valid UTF-8") from None
        patience_s = min((1e6 if operation in _UNHURRIED else ANSWER_PATIENCE_S) + given.get("timeout", 0), 1e6)
        connection = http.client.HTTPConnection(*addresses.split(self._address), timeout=patience_s)
        try:
            connection.request(route.method, path, body, {"Authorization": f"Bearer {self._token}"})
            response = connection.getresponse()
            answer = msgspec.json.decode(response.read())
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise Unavailable(f"the node at {self._address} did not answer: {error}") from None
        finally:
            connection.close()
        if response.status == 200:
            return answer
        failure = _ERRORS.get(answer["error"]["code"], SaysoError)(answer["error"]["message"])
        if isinstance(failure, errors.Refused):
            failure.reason = answer["error"]["reason"]
        raise failure


def _find(directory: Directory) -> str:
    """The lock is asked first: a killed node's address may be another program's now, which must get no token."""
    deadline = time.monotonic() + STARTING_PATIENCE_S
    try:
        while directory.is_in_use():
            try:
                return directory.api_address.read_text().strip()
            except FileNotFoundError:
                if time.monotonic() > deadline:
                    raise Unavailable(f"the node in {directory.path} is still starting, or has its API off") from None
                time.sleep(0.1)
    except OSError as error:
        raise Unavailable(f"cannot read {directory.path}: {error.strerror}") from None
    raise Unavailable(f"no node is running in {directory.path}: start one with `sayso serve`")

"""The console's own files. They hold nothing of the memory, so they need no token."""

from functools import cache
from importlib.resources import files

from starlette.responses import Response

from sayso.store.errors import NotFound

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def response(name: str) -> Response:
    if name not in _every():
        raise NotFound("the console has no such file")
    return Response(_every()[name], headers=_HEADERS, media_type=_TYPES[name.rpartition(".")[2]])


@cache
def _every() -> dict[str, bytes]:
    found = files("sayso.node.doors.console").joinpath("web").iterdir()
    return {file.name: file.read_bytes() for file in found if file.name.rpartition(".")[2] in _TYPES}

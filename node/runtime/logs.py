"""The log of `sayso serve`, on standard error. It holds no cell's words and no secret, at any level.

Our own lines are written with that in mind. But a library's line may quote a request, and an exception may quote a
bad value. So from those the log takes only what is in source code: the place, the exception's type, and a message
that is a literal, without its arguments.
"""

import inspect
import json
import logging
import os
import re
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime

from sayso.node.memory import escaping
from sayso.node.runtime.settings import LogSettings
from sayso.store.errors import leaves

logger = logging.getLogger("sayso")

_SECRET = re.compile(r"(?<![\w-])sayso[_1][\w-]{40,}|(?<=://)[^/\s]+(?=@)")  # Tokens, invitations, a URL's password.
_MAX_EXCEPTIONS = 8


def configure(settings: LogSettings) -> None:
    """Takes over the logging of the whole process, so a node inside someone's program never calls it."""
    level = logging.getLevelNamesMapping()[settings.level.upper()]
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if settings.format == "json" else _Text())
    handler.addFilter(lambda record: record.levelno >= (level if _is_ours(record) else max(level, logging.WARNING)))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.raiseExceptions = False  # The report of a line that cannot be written would quote its arguments.
    logger.setLevel(level)
    if settings.format == "json":
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    sys.excepthook = lambda _, error, __: logger.critical("the node hit a bug, and has stopped", exc_info=error)
    threading.excepthook = lambda failed: logger.error("a thread hit a bug", exc_info=failed.exc_value)
    sys.unraisablehook = lambda failed: logger.error("an error could not be raised", exc_info=failed.exc_value)
    warnings.showwarning = lambda _, kind, file, line, *__: logger.warning("%s at %s:%d", kind.__name__, file, line)


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        source = "" if _is_ours(record) else f"{record.name}: "
        line = f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname} {source}{_message(record)}"
        # A line break from a peer would let it forge a line.
        return "\n".join(map(escaping.in_a_line, (line, *_trace(record))))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _message(record),
        }
        if trace := _trace(record):
            line["exception"] = "\n".join(trace)
        return json.dumps(line)


def _is_ours(record: logging.LogRecord) -> bool:
    return record.name == logger.name


def _message(record: logging.LogRecord) -> str:
    if _is_ours(record):
        return _SECRET.sub("[withheld]", record.getMessage())
    return f"{record.msg if _is_a_literal(record.msg) else '[withheld]'} ({record.filename}:{record.lineno})"


def _is_a_literal(message: object) -> bool:
    """The handler runs inside the call that logs, so the code that holds the literal is on the stack."""
    frame = inspect.currentframe()
    while frame and not any(message is constant for constant in frame.f_code.co_consts):
        frame = frame.f_back
    return frame is not None


def _trace(record: logging.LogRecord) -> list[str]:
    """The exception, those that it groups and those that led to it, the first cause first."""
    found: list[BaseException] = []
    waiting = [record.exc_info[1]] if record.exc_info else []
    while waiting and len(found) < _MAX_EXCEPTIONS:
        if (error := waiting.pop()) is not None:
            for leaf in [leaf for leaf in leaves(error) if not any(leaf is each for each in found)]:
                found.append(leaf)
                waiting.append(leaf.__cause__ or (None if leaf.__suppress_context__ else leaf.__context__))
    lines = []
    for each in reversed(found[:_MAX_EXCEPTIONS]):
        lines.append("Traceback (most recent call last):")
        for frame, number in traceback.walk_tb(each.__traceback__):
            lines.append(f'  File "{frame.f_code.co_filename}", line {number}, in {frame.f_code.co_name}')
        code = each.errno if isinstance(each, OSError) else None
        lines.append(type(each).__qualname__ + (f": {os.strerror(code)}" if type(code) is int and code < 256 else ""))
    return lines

"""Plain text: a note on each line, unless the line is the wrapped end of the one before."""

import re
from collections.abc import Iterator

from sayso.node.tools.importing import leads, sentences
from sayso.node.tools.importing.leads import Lead
from sayso.node.tools.importing.records import Records
from sayso.node.tools.importing.source import Source
from sayso.store.limits import MAX_TEXT_BYTES

_BULLET = re.compile(r"\s*(?:[-*+\u2022\u25e6\u25aa\u2013]|\d{1,3}[.)])\s+(?:\[[ xX]\] )?")


def read(source: Source) -> Records:
    lead, used, bulleted = Lead(), False, False
    for number, line in _unwrapped(source):
        bullet = _BULLET.match(line)
        text = line[bullet.end() if bullet else 0 :].strip()
        if used and (not text or (bulleted and not bullet)):
            lead, used = Lead(), False
        if not any(character.isalnum() for character in text):
            continue
        if text.endswith(":") or (not bullet and leads.is_label(text) and len(text.split()) < 3):
            (lead, carried), used = Lead().under_line(text), False
            if carried:
                continue
        else:
            used, bulleted = True, bool(bullet)
        yield number, {"text": lead.apply(text), "source": f"{source.name}:{number}"}


def _unwrapped(source: Source) -> Iterator[tuple[int, str]]:
    start, held, last = 0, "", ""
    for number, line in enumerate(source.lines(), 1):
        line = line.removeprefix("\ufeff").rstrip()
        if held and line and len(held) <= MAX_TEXT_BYTES and _continues(last, line):
            held += f" {line.lstrip()}"
        else:
            if start:
                yield start, held
            start, held = number, line
        last = line
    if start:
        yield start, held


def _continues(last: str, line: str) -> bool:
    if _BULLET.match(line) or last.endswith((".", "!", "?", ":")):
        return False
    if _BULLET.match(last) and len(line) - len(line.lstrip()) > len(last) - len(last.lstrip()):
        return True
    ends_a_sentence = line.lstrip()[0].islower() and (
        line.endswith(".") or sentences.is_unfinished(line) or ". " in line
    )
    return len(last) >= sentences.WRAP_COLUMN and (sentences.is_unfinished(last) or ends_a_sentence)

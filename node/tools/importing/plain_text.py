"""Splitting text that may be wrapped into notes: a plain file by its lines, and a paragraph by its sentences."""

import re
from collections.abc import Iterator

from sayso.node.tools.importing import leads
from sayso.node.tools.importing.leads import Lead
from sayso.node.tools.importing.records import Records
from sayso.node.tools.importing.source import Source
from sayso.store.limits import MAX_TEXT_BYTES

_BULLET = re.compile(r"\s*(?:[-*+\u2022\u25e6\u25aa\u2013]|\d{1,3}[.)])\s+(?:\[[ xX]\] )?")

WRAP_COLUMN = 60  # Nobody wraps text narrower than this, so a shorter line was ended on purpose.

_CODE = re.compile(r"(`+).+?\1", re.DOTALL)
_GAP = re.compile(r"""[.!?]["')\]\u201d\u2019]*\s+|[\u3002\uff01\uff1f]\s*|\n""")
_ABBREVIATION = re.compile(r"(?:\b(?:e\.g|i\.e|vs|cf|approx|incl|esp|Mrs?|Ms|Dr|St|Fig|U\.S)|\s[A-Z]|\.\.|^\d+)\.\W*$")
_UNFINISHED = re.compile(
    r"(?:[,;(\u2014-]|\b(?:a|an|the|and|or|but|of|to|in|on|at|by|for|from|with|as|is|are|be|not|never|that|than|use))$"
)


def read(source: Source) -> Records:
    """A note on each line, unless the line is the wrapped end of the one before."""
    lead, used, bulleted = Lead(), False, False
    for number, line in _whole_lines(source):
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


def _whole_lines(source: Source) -> Iterator[tuple[int, str]]:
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
    ends_a_sentence = line.lstrip()[0].islower() and (line.endswith(".") or _is_unfinished(line) or ". " in line)
    return len(last) >= WRAP_COLUMN and (_is_unfinished(last) or ends_a_sentence)


def _is_unfinished(line: str) -> bool:
    return bool(_UNFINISHED.search(line.rstrip()[-20:]))


def sentences(paragraph: str) -> Iterator[tuple[int, str]]:
    """Each sentence, with the number of line breaks before it. With no full stops, each line is a sentence."""
    masked = _CODE.sub(lambda code: "`" * len(code[0]), paragraph)
    punctuated = masked.rstrip("\"')").endswith((".", "!", "?"))
    start = breaks = 0
    for gap in _GAP.finditer(masked):
        before, after = masked[max(start, gap.start() - 200) : gap.end()], masked[gap.end() : gap.end() + 1]
        if gap[0] == "\n":
            line = before[:-1].rpartition("\n")[2]
            column = gap.start() - masked.rfind("\n", 0, gap.start())
            ends = not (after.islower() or after == "`" or _is_unfinished(line)) and (
                line.endswith(":") or not punctuated or column < WRAP_COLUMN / 2
            )
        else:
            ends = not _ABBREVIATION.search(before) and not (
                after.islower() and before.rstrip().endswith(("etc.", ")", '"'))
            )
            ends = ends and before.count("(") <= before.count(")")
        if ends:
            yield breaks, unwrapped(paragraph[start : gap.end()])
            breaks += paragraph.count("\n", start, gap.end())
            start = gap.end()
    if paragraph[start:].strip():
        yield breaks, unwrapped(paragraph[start:])


def unwrapped(text: str) -> str:
    return " ".join(filter(None, map(str.strip, text.split("\n"))))

"""Splitting prose into notes, with the line that each starts on."""

import re
from collections.abc import Iterator

WRAP_COLUMN = 60  # Nobody wraps text narrower than this, so a shorter line was ended on purpose.

_CODE = re.compile(r"(`+).+?\1", re.DOTALL)
_GAP = re.compile(r"""[.!?]["')\]\u201d\u2019]*\s+|[\u3002\uff01\uff1f]\s*|\n""")
_ABBREVIATION = re.compile(r"(?:\b(?:e\.g|i\.e|vs|cf|approx|incl|esp|Mrs?|Ms|Dr|St|Fig|U\.S)|\s[A-Z]|\.\.|^\d+)\.\W*$")
_UNFINISHED = re.compile(
    r"(?:[,;(\u2014-]|\b(?:a|an|the|and|or|but|of|to|in|on|at|by|for|from|with|as|is|are|be|not|never|that|than|use))$"
)


def is_unfinished(line: str) -> bool:
    return bool(_UNFINISHED.search(line.rstrip()[-20:]))


def split(paragraph: str) -> Iterator[tuple[int, str]]:
    """Each sentence, with the number of line breaks before it. With no full stops, each line is a sentence."""
    masked = _CODE.sub(lambda code: "`" * len(code[0]), paragraph)
    punctuated = masked.rstrip("\"')").endswith((".", "!", "?"))
    start = breaks = 0
    for gap in _GAP.finditer(masked):
        before, after = masked[max(start, gap.start() - 200) : gap.end()], masked[gap.end() : gap.end() + 1]
        if gap[0] == "\n":
            line = before[:-1].rpartition("\n")[2]
            column = gap.start() - masked.rfind("\n", 0, gap.start())
            ends = not (after.islower() or after == "`" or is_unfinished(line)) and (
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

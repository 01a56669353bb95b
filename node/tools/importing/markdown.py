"""Markdown: a note for each bullet, each table row and each sentence of prose."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Block

from sayso.node.tools.importing import inline, leads, sentences
from sayso.node.tools.importing.leads import Lead
from sayso.node.tools.importing.records import Record
from sayso.node.tools.importing.source import Source
from sayso.store.errors import TooLarge

MAX_CHARACTERS = 2 * 2**20  # The parser holds the whole document,
MAX_MARKS = 100_000  # with up to 4 kB for each line break, bullet or other mark.

FRONT_MATTER = re.compile(r"\s*(---|\+\+\+) *\n((?:#.*\n)*[\w-]+ *[:=](?:.*\n)*?)?(?:\1|\.\.\.) *(?:\n|$)")
_MARK = re.compile(r"[\n|*`<>&~\[\\]|\b_|_\b|[-+] |\d[.)] ")
_LISTS = ("bullet_list", "ordered_list")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|pre)\b.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"^[ \t]*(?:</?[A-Za-z][^<>]*>)+|(?:</?[A-Za-z][^<>]*>)+[ \t]*$", re.MULTILINE)
_NO_NOTE = re.compile(r"[\W\d_]*|@\S+|https?://\S+")  # "@file" includes another file.

Found = Iterator[tuple[int, str]]


def read(source: Source) -> Iterator[Record]:
    with source.text() as file:
        text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS or next(islice(_MARK.finditer(text), MAX_MARKS, None), None):
        limit = f"the limit for Markdown of {MAX_CHARACTERS:,} characters and {MAX_MARKS:,} lines and marks"
        raise TooLarge(f"{source.name} is over {limit}: split it, or give --format text")
    if front := FRONT_MATTER.match(text):
        text = _blanked(front) + text[front.end() :]
    document = _Document(source)
    for line, note in document.parse(text):
        if not _NO_NOTE.fullmatch(note):
            section = {"metadata": {"section": document.section}} if document.section else {}
            yield Record(line, {"text": note, "source": f"{source.name}:{line}", **section})


class _Document:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._headings: list[tuple[str, str, Lead]] = []  # The tag, the words and the lead of each that is open.
        self._first_line = 1

    @property
    def section(self) -> str:
        return " > ".join(words[:200] for _, words, _ in self._headings)

    def parse(self, text: str, *, html: bool = True) -> Found:
        parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
        text = re.sub(r"(?m)^( *)[\u2022\u25e6\u25aa\u2013][ \t]", r"\1- ", textwrap.dedent(text.replace("\xa0", " ")))
        return self._blocks(Block((parser if html else parser.disable("html_block")).parse(text)).children, None)

    def _line(self, block: Block) -> int:
        return self._first_line + (block.map[0] if block.map else 0)

    def _blocks(self, blocks: Sequence[Block], outer: Lead | None) -> Found:
        introduced: Lead | None = None
        marker = ""  # Of the list that took `introduced`, which a comment or a code block may interrupt.
        listed = _has_list(blocks)
        for place, block in enumerate(blocks):
            if block.type in (*_LISTS, "table"):
                introduced = introduced if marker in ("", block.markup) else None
                marker = block.markup or "|"
            lead = outer or (self._headings[-1][2] if self._headings else Lead())
            if block.type == "paragraph":
                following = blocks[place + 1] if place + 1 < len(blocks) else None
                found, introduced = self._paragraph(block, following, lead, aside=listed)
                marker = ""
                yield from found
            elif block.type in _LISTS:
                for item in block.children:
                    yield from self._item(item, introduced or lead)
            elif block.type == "heading":
                introduced, listed = None, _has_list(blocks[after] for after in range(place + 1, len(blocks)))
                yield from self._heading(block)
            elif block.type == "table":
                yield from self._table(block, introduced or lead)
            elif block.type == "blockquote":
                yield from self._blocks(block.children, Lead() if listed and not introduced else introduced or outer)
            elif block.type == "html_block":
                # Instructions are often wrapped in tags such as <rules>, which makes them one block of HTML.
                before, self._first_line = self._first_line, self._line(block)
                if "<!--" in block.content and "-->" not in block.content:
                    self._source.warn(f"the comment on line {self._first_line} is never closed, and hides the rest")
                yield from self.parse(_TAG.sub(_blanked, _COMMENT.sub(_blanked, block.content)), html=False)
                self._first_line = before
            elif block.type == "fence" and block.map and block.map[1] - block.map[0] < block.content.count("\n") + 2:
                self._source.warn(f"the code fence on line {self._line(block)} is never closed, and hides the rest")

    def _heading(self, block: Block) -> Found:
        words = sentences.unwrapped(_words(block))
        self._headings = [each for each in self._headings if each[0] < block.tag]
        above = self._headings[-1][2] if self._headings else Lead()
        self._headings.append((block.tag, words, above.under_heading(words)))
        if leads.is_rule(words):
            yield self._line(block), words

    def _paragraph(
        self, block: Block, following: Block | None, lead: Lead, *, aside: bool
    ) -> tuple[list[tuple[int, str]], Lead | None]:
        """Its notes, and the lead that it gives to a list after it. Prose beside a list of bans is not one of them."""
        said = [(self._line(block) + breaks, text) for breaks, text in sentences.split(_words(block)) if text]
        found: list[tuple[int, str]] = []
        introduced: Lead | None = None
        for place, (line, text) in enumerate(said, 1):
            last = place == len(said)
            listed = last and following is not None and following.type in (*_LISTS, "table")
            if last and text.endswith(":") and (command := _command(following)):
                text = f"{text} {command}"
            elif leads.is_label(text) or (listed and (text.endswith(":") or _points_on(text))):
                introduced, carried = lead.under_line(text.rstrip("."))
                if carried:
                    continue
            elif introduced:
                found.append((line, introduced.apply(text)))
                continue
            if not text.endswith(":") or len(text.split()) > 3:
                found.append(
                    (line, (lead if place == 1 and not aside else Lead()).apply_to_prose(text.removesuffix(":")))
                )
        return found, introduced

    def _item(self, item: Block, lead: Lead) -> Found:
        if not item.children or item.children[0].type != "paragraph":
            yield from self._blocks(item.children, lead)
            return
        first, *rest = item.children
        text = sentences.unwrapped(_words(first))
        below = Lead(context=lead.context)  # What is nested under a whole rule explains it, and is not banned with it.
        if rest and text.endswith(":") and (command := _command(rest[0])):
            text = f"{text} {command}"
        elif rest and rest[0].type in _LISTS and (text.endswith(":") or _is_name(text)):
            *before, (_, last) = sentences.split(text)
            below, carried = (below if before else lead).under_line(last)
            text = " ".join(sentence for _, sentence in before) if carried else text
        if text:
            yield self._line(first), lead.apply(text.removesuffix(":"))
        yield from self._blocks(rest, below)

    def _table(self, table: Block, lead: Lead) -> Found:
        head, *rows = (row for part in table.children for row in part.children)
        names = [_words(cell) for cell in head.children]
        for row in rows:
            cells = [(name, words) for name, cell in zip(names, row.children, strict=False) if (words := _words(cell))]
            if len(cells) > 1 and all(leads.is_label(name) for name, _ in cells):
                yield from ((self._line(row), lead.under_line(name)[0].apply(words)) for name, words in cells)
            elif cells:
                text = "; ".join(f"{name}: {words}" if name else words for name, words in cells)
                yield self._line(row), lead.apply(text)


def _words(block: Block) -> str:
    token = block.children[0].token if block.children else None
    return inline.words(token) if token else ""


def _has_list(blocks: Iterable[Block]) -> bool:
    """Before the next heading."""
    return any(block.type in _LISTS for block in takewhile(lambda block: block.type != "heading", blocks))


def _command(block: Block | None) -> str | None:
    """A code block of one line completes the sentence before it. Longer ones are examples, and are left out."""
    code = block.content.strip() if block and block.type in ("fence", "code_block") else ""
    return f"`{code}`" if 0 < len(code) < 200 and "\n" not in code and "`" not in code else None


def _is_name(text: str) -> bool:
    """Whether a bullet with others under it is only their title."""
    short = 0 < len(text.split()) <= 2 and not text.endswith(".")
    return leads.is_label(text) or (short and Lead("Never").apply_to_prose(text) == text and not leads.is_rule(text))


def _points_on(sentence: str) -> bool:
    return bool(re.search(r"(?:\bnot|n't|\bnever|\bavoid)\b.*\b(?:following|these|below)\b", sentence, re.IGNORECASE))


def _blanked(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")

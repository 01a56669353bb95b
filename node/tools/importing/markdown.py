"""Markdown: a note for each bullet, each table row and each sentence of prose."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Block

from sayso.node.tools.importing import leads, plain_text
from sayso.node.tools.importing.leads import Lead
from sayso.node.tools.importing.records import Records
from sayso.node.tools.importing.source import Source, unless_given
from sayso.store.errors import TooLarge

MAX_CHARACTERS = 2 * 2**20  # The parser holds the whole document,
MAX_MARKS = 100_000  # with up to 4 kB for each line break, bullet or other mark.

FRONT_MATTER = re.compile(r"\s*(---|\+\+\+) *\n((?:#.*\n)*[\w-]+ *[:=](?:.*\n)*?)?(?:\1|\.\.\.) *(?:\n|$)")
_MARK = re.compile(r"[\n|*`<>&~\[\\]|\b_|_\b|[-+] |\d[.)] ")
_LISTS = ("bullet_list", "ordered_list")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|<(script|style|pre)\b.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_TAG = re.compile(r"^[ \t]*(?:</?[A-Za-z][^<>]*>)+|(?:</?[A-Za-z][^<>]*>)+[ \t]*$", re.MULTILINE)
_NO_NOTE = re.compile(r"[\W\d_]*|@\S+|https?://\S+")  # "@file" includes another file.
# Any other tag is more likely a placeholder, as in "run test <name>".
_HTML = re.compile(r"<!--|</?(?:a|b|i|u|p|br|em|strong|code|kbd|span|div|sub|sup|img|details|summary)\b(?!-)", re.I)

Found = Iterator[tuple[int, str]]  # The line and the text of each note.


def read(source: Source) -> Records:
    text = source.text().read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS or next(islice(_MARK.finditer(text), MAX_MARKS, None), None):
        limit = f"the limit for Markdown of {MAX_CHARACTERS:,} characters and {MAX_MARKS:,} lines and marks"
        raise unless_given("--format text", TooLarge(f"{source.name} is over {limit}: split it"))
    if front := FRONT_MATTER.match(text):
        text = _blanked(front) + text[front.end() :]
    document = _Document(source)
    for line, note in document.parse(text):
        if not _NO_NOTE.fullmatch(note):
            section = {"metadata": {"section": document.section}} if document.section else {}
            yield line, {"text": note, "source": f"{source.name}:{line}", **section}


class _Document:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._headings: list[tuple[str, str, Lead]] = []  # The tag, words and lead of each heading above this point.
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
        introduced: Lead | None = None  # By the last paragraph, for the list after it.
        marker = ""  # That list's bullet. The list goes on after a comment or a code block if the bullet is the same.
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
        words = plain_text.unwrapped(_words(block))
        self._headings = [each for each in self._headings if each[0] < block.tag]
        above = self._headings[-1][2] if self._headings else Lead()
        self._headings.append((block.tag, words, above.under_heading(words)))
        if leads.is_rule(words):
            yield self._line(block), words

    def _paragraph(
        self, block: Block, following: Block | None, lead: Lead, *, aside: bool
    ) -> tuple[list[tuple[int, str]], Lead | None]:
        """The paragraph's notes, and its lead for a list after it. An `aside` only explains the list in its section."""
        said = [(self._line(block) + breaks, text) for breaks, text in plain_text.sentences(_words(block)) if text]
        found: list[tuple[int, str]] = []
        introduced: Lead | None = None
        for place, (line, text) in enumerate(said, 1):
            last = place == len(said)
            listed = last and following is not None and following.type in (*_LISTS, "table")
            if last and text.endswith(":") and (command := _one_line_code(following)):
                text = f"{text} {command}"
            elif leads.is_label(text) or (listed and (text.endswith(":") or _bans_what_follows(text))):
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
        text = plain_text.unwrapped(_words(first))
        below = Lead(context=lead.context)  # Items nested under a rule explain that rule, and do not inherit a ban.
        if rest and text.endswith(":") and (command := _one_line_code(rest[0])):
            text = f"{text} {command}"
        elif rest and rest[0].type in _LISTS and (text.endswith(":") or _is_title(text)):
            *before, (_, last) = plain_text.sentences(text)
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
    """The text of a block, without its inline markup. Code keeps its backticks, and line breaks stay."""
    inline = block.children[0].token if block.children else None
    children = (inline and inline.children) or []
    pieces: list[str] = []
    literal: list[bool] = []
    struck = 0
    for place, child in enumerate(children):
        if child.type in ("s_open", "s_close"):
            struck += child.nesting
        elif child.type in ("softbreak", "hardbreak"):
            pieces.append("\n")
        elif struck or child.type == "image":
            continue
        elif child.type == "code_inline":
            pad = " " * ("`" in child.content)
            pieces.append(f"{child.markup}{pad}{child.content}{pad}{child.markup}")
        elif child.type in ("em_open", "strong_open"):
            # Neither __init__.py nor src/**/*.ts is emphasis.
            inside = children[place + 1].content
            dunder = child.markup == "__" and inside.isidentifier() and inside.islower()
            literal.append(dunder or "".join(pieces[-2:]).endswith("/") or inside.startswith(("/", ".")))
            pieces.append(child.markup * literal[-1])
        elif child.type in ("em_close", "strong_close"):
            pieces.append(child.markup * (bool(literal) and literal.pop()))
        elif child.type == "html_inline" and _HTML.match(child.content):
            pieces.append("\n" * child.content.count("\n") or " " * child.content.lower().startswith("<br"))
        else:
            pieces.append(re.sub("[ \xa0\t]+", " ", child.content))
    return re.sub(r"^\[[ xX]\] |^\[![A-Z]+\]", "", "".join(pieces)).strip(" ")


def _has_list(blocks: Iterable[Block]) -> bool:
    """Whether a list comes before the next heading."""
    return any(block.type in _LISTS for block in takewhile(lambda block: block.type != "heading", blocks))


def _one_line_code(block: Block | None) -> str | None:
    """A code block of one line completes the sentence before it. Longer ones are examples, and are left out."""
    code = block.content.strip() if block and block.type in ("fence", "code_block") else ""
    return f"`{code}`" if 0 < len(code) < 200 and "\n" not in code and "`" not in code else None


def _is_title(text: str) -> bool:
    """Whether a bullet with others under it is only their title."""
    short = 0 < len(text.split()) <= 2 and not text.endswith(".")
    return leads.is_label(text) or (short and Lead("Never").apply_to_prose(text) == text and not leads.is_rule(text))


def _bans_what_follows(sentence: str) -> bool:
    return bool(re.search(r"(?:\bnot|n't|\bnever|\bavoid)\b.*\b(?:following|these|below)\b", sentence, re.IGNORECASE))


def _blanked(match: re.Match[str]) -> str:
    return "\n" * match[0].count("\n")

"""Local indexes of the cells whose words this node holds: by time, by namespace, by exact text and by keyword."""

import re
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import groupby, islice, repeat, takewhile
from typing import cast

from sayso.store import keyring, keywords, kinds, log, postings, ranking, terms
from sayso.store.diff import POSITION_BYTES, CellHeader, Content, id_at, position_of, within
from sayso.store.tables import Table, Txn, add_number

MAX_TWINS = 64  # How many cells with one text are looked at, so that a much-repeated one does not slow writes.
LATEST_TWINS = 8
FEW_ROWS = 2048  # So many cells are quicker to sort by time than to come upon in a scan.

_REBUILT_AT_ONCE = 64
_BEFORE_A_WORD = "\"'`(«»„“”\u2018¿¡"
_AFTER_A_WORD = "\"'`)«»“”.,;:!?…،؟।\u06d4"
_ANYWHERE: dict[int, str | None] = dict.fromkeys(
    map(ord, "。、「」\uff0c\uff01\uff1f\uff1b\uff1a\u00ad\u200b\u2060\ufeff")
)
_ANYWHERE |= {0x2019: "'", 0x2013: "-", 0x2014: " "}
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3})(\w[^*]*)\1(?![\w*])")
_HYPHEN = re.compile(r"-(?<=[^\W\d]-)(?=[^\W\d])")
_APOSTROPHE = re.compile(r"'(?<=\w')(?=\w)")
_VERSION = f"8/{postings.SEGMENT_ROWS}/{postings.CHUNK_ROWS}/{terms.VERSION}".encode()


def add(
    txn: Txn, cells: Sequence[tuple[CellHeader, Content]], known_new: Mapping[tuple[str, str], bytes] | None = None
) -> list[bool]:
    """Returns, for each, whether a cell with the same words was there before it.

    `known_new` has the bare digest of each namespace and text that is known to be like no other.
    """
    numbers = {name: _number_for(txn, name) for name in dict.fromkeys(cell.payload.namespace for cell, _ in cells)}
    repeats, documents = [], []
    for cell, content in cells:
        namespace = cell.payload.namespace
        if cell.seal:
            keyring.note_path(txn, cell.seal, namespace)
        bare = known_new and known_new.get((namespace, content.text))
        digest = _digest(namespace, content.text, bare or None)
        documents.append(_document(cell, numbers[namespace], content))
        repeats.append(not bare and txn.first(Table.TEXTS, digest) is not None)
        txn.put(Table.TEXTS, digest + cell.position, cell.author.encode())
        if content.key is not None:
            txn.put(Table.KEYS, _key_digest(namespace, content.key) + cell.position)
    postings.add(txn, documents)
    return repeats


def remove(txn: Txn, cell: CellHeader, content: Content) -> None:
    """With no text, as for a damaged cell, its rows are searched for."""
    ranking.mark_past(txn, cell.position, past=False)
    if not content.text:
        for table in (Table.TEXTS, Table.KEYS):
            for key in [key for key, _ in txn.scan(table) if key.endswith(cell.position)]:
                txn.delete(table, key)
        postings.remove_unread(txn, cell.position)
        return
    txn.delete(Table.TEXTS, _digest(cell.payload.namespace, content.text) + cell.position)
    if content.key is not None:
        txn.delete(Table.KEYS, _key_digest(cell.payload.namespace, content.key) + cell.position)
    postings.remove(txn, _document(cell, namespace_number(txn, cell.payload.namespace), content))


def is_up_to_date(txn: Txn) -> bool:
    return txn.get(Table.META, b"catalog") == _VERSION


def rebuild(txn: Txn) -> None:
    """Index every cell again. Namespaces keep their numbers, because vectors use them."""
    txn.clear(Table.TEXTS)
    txn.clear(Table.KEYS)
    txn.clear(Table.TWINS)
    postings.clear(txn)
    cells = (cast("CellHeader", header) for header in log.headers(txn) if header.kind == kinds.Cell.kind)
    read = ((cell, log.content_of(txn, cell)) for cell in cells)
    held = ((cell, content or Content("")) for cell, content in read if content or log.is_damaged(txn, cell))
    while some := list(islice(held, _REBUILT_AT_ONCE)):
        add(txn, some)
    txn.put(Table.META, b"catalog", _VERSION)


def newest_first(
    txn: Txn, before: bytes | None = None, namespace: str | None = None, labelled: Sequence[str] = ()
) -> Iterator[bytes]:
    cells = txn.scan(Table.CELLS, start=before, reverse=True)
    if (rows := keywords.rows_with(txn, labelled)) is not None and len(rows) <= FEW_ROWS:
        positions = sorted((postings.position_at(txn, row) for row in rows.tolist()), reverse=True)
        cells = ((each, txn.get(Table.CELLS, each) or b"") for each in positions if before is None or each < before)
    elif rows is not None:
        among = set(rows.tolist())
        cells = (cell for cell in cells if int.from_bytes(cell[1][:4]) in among)
    if namespace is not None:
        wanted = {number.to_bytes(4) for number in namespace_numbers(txn, namespace)}
        cells = (cell for cell in (cells if wanted else ()) if cell[1][4:] in wanted)
    return (id_at(position) for position, _ in cells)


def headers(txn: Txn, namespace: str | None = None, labelled: Sequence[str] = ()) -> Iterator[CellHeader]:
    """Newest first."""
    return (log.cell(txn, cell_id) for cell_id in newest_first(txn, None, namespace, labelled))


def count(txn: Txn) -> int:
    return txn.count(Table.CELLS)


def oldest(txn: Txn) -> bytes | None:
    """The position of the earliest cell."""
    return txn.first(Table.CELLS)


def written_since(txn: Txn, time_us: int) -> Iterator[bytes]:
    return (id_at(position) for position, _ in txn.scan(Table.CELLS, start=position_of(time_us)))


def repeated(txn: Txn) -> Iterator[bytes]:
    """The ids of the cells whose words another cell has too."""
    for _, same in groupby((key for key, _ in txn.scan(Table.TEXTS)), key=lambda key: key[:32]):
        if len(keys := list(same)) > 1:
            yield from (key[-32:] for key in keys)


def with_key(txn: Txn, namespace: str, key: str) -> Iterator[bytes]:
    """Latest first."""
    return (row[-32:] for row, _ in txn.scan(Table.KEYS, _key_digest(namespace, key), reverse=True))


def has_alike(txn: Txn, bare: bytes) -> bool:
    return txn.first(Table.TEXTS, bare) is not None


def alike(txn: Txn, namespace: str, text: str, by: str | None = None) -> Iterator[bytes]:
    """The ids of all the cells with this bare text, or of one author's. Those spelt alike come latest first."""
    return _with_digest(txn, bare_digest(namespace, text), by)


def is_first_with_its_words(txn: Txn, cell: CellHeader, content: Content) -> bool:
    digest = _digest(cell.payload.namespace, content.text)
    return txn.first(Table.TEXTS, digest) == digest + cell.position


def first_two(txn: Txn, namespace: str, text: str) -> list[bytes]:
    """The ids of the earliest cells with these words."""
    return [key[-32:] for key, _ in islice(txn.scan(Table.TEXTS, _digest(namespace, text)), 2)]


def twins(
    txn: Txn,
    namespace: str,
    content: Content,
    besides: str | None = None,
    *,
    latest_too: bool = False,
    most: int | None = MAX_TWINS,
) -> Iterator[bytes]:
    """The ids of the first cells with the same words, key and value, and not by the author `besides`."""
    digest = _digest(namespace, content.text)
    others = (key[-POSITION_BYTES:] for key, author in txn.scan(Table.TEXTS, digest) if author.decode() != besides)
    positions = list(islice(others, most))
    if latest_too and len(positions) == most:
        latest = islice(txn.scan(Table.TEXTS, digest, reverse=True), LATEST_TWINS)
        positions = sorted({*positions, *(key[-POSITION_BYTES:] for key, _ in latest)})
    for position in positions:
        other = log.content(txn, id_at(position))
        if other and (other.key, other.value) == (content.key, content.value):
            yield id_at(position)


def with_words(txn: Txn, namespace: str, text: str, by: str | None = None) -> Iterator[bytes]:
    """The ids of the cells with these words, or of one author's, whatever their key and value. Latest first."""
    return islice(_with_digest(txn, _digest(namespace, text), by), MAX_TWINS)


def normal_text(text: str) -> str:
    """Spacing counts only in a text of several lines, which may be code."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text.strip()
    lines = unicodedata.normalize("NFC", text).strip().splitlines()
    return " ".join(lines[0].split()) if len(lines) == 1 else "\n".join(line.rstrip() for line in lines)


def bare_text(text: str) -> str:
    """Without spacing, case, emphasis, or punctuation between words. 1.5, -v, !=, *.py and .env stay as they are."""
    plain = text if text.isascii() else unicodedata.normalize("NFC", text).translate(_ANYWHERE)
    plain = _EMPHASIS.sub(r"\2", plain) if "*" in plain else plain
    plain = _HYPHEN.sub(" ", plain) if "-" in plain else plain
    plain = _APOSTROPHE.sub("", plain) if "'" in plain else plain
    words = map(str.lstrip, map(str.rstrip, plain.split(), repeat(_AFTER_A_WORD)), repeat(_BEFORE_A_WORD))
    bare = " ".join(filter(None, words))
    if bare.startswith("-") or " -" in bare:
        return " ".join([word if word[0] == "-" else word.lower() for word in bare.split()])
    return bare.lower() or normal_text(text)


def namespace_number(txn: Txn, namespace: str) -> int:
    return int.from_bytes(txn.get(Table.NAMESPACES, namespace.encode()) or b"")


def namespace_at(txn: Txn, position: bytes) -> int:
    """The number of a cell's namespace."""
    found = txn.get(Table.CELLS, position)
    assert found is not None
    return int.from_bytes(found[4:])


def namespace_numbers(txn: Txn, root: str) -> list[int]:
    """The numbers of a namespace and of all those beneath it."""
    rows = txn.scan(Table.NAMESPACES, root.encode())
    return [int.from_bytes(number) for name, number in rows if within(name.decode(), root)]


def drop_unused_names(txn: Txn, namespaces: Container[str]) -> None:
    """A name that a sealed cell gave goes with the namespace's last cell. Its number stays taken."""
    paths = {place: name for place, name in keyring.paths(txn).items() if name in namespaces}
    unused = {namespace_number(txn, name).to_bytes(4): name for name in paths.values()}
    for _, row in takewhile(lambda _: unused, txn.scan(Table.CELLS, reverse=True)):
        unused.pop(row[4:], None)
    for number, name in unused.items():
        txn.delete(Table.NAMESPACES, name.encode())
        txn.put(Table.NAMESPACES, b"\0" + number, number)
    for place, name in paths.items():
        if not namespace_number(txn, name):
            keyring.drop_path(txn, place)


def holds(txn: Txn, cell: CellHeader) -> bool:
    return txn.get(Table.CELLS, cell.position) is not None


def _with_digest(txn: Txn, digest: bytes, by: str | None) -> Iterator[bytes]:
    rows, wanted = txn.scan(Table.TEXTS, digest, reverse=True), by and by.encode()
    return (key[-32:] for key, author in rows if wanted is None or author == wanted)


def _number_for(txn: Txn, namespace: str) -> int:
    known = namespace_number(txn, namespace)
    return known or add_number(txn, Table.NAMESPACES, namespace.encode(), txn.count(Table.NAMESPACES) + 1)


def _document(cell: CellHeader, number: int, content: Content) -> postings.Document:
    return postings.Document(cell.position, number, keywords.words_of(content), keywords.labels_of(cell, content))


def _digest(namespace: str, text: str, bare: bytes | None = None) -> bytes:
    return (bare or bare_digest(namespace, text)) + sha256(normal_text(text).encode()).digest()[:16]


def bare_digest(namespace: str, text: str) -> bytes:
    return sha256(f"{namespace}\0{bare_text(text)}".encode()).digest()[:16]


def _key_digest(namespace: str, key: str) -> bytes:
    return sha256(f"{namespace}\0{key}".encode()).digest()

"""Which format a file is in. Almost anything can be read as plain text, so that is the last resort."""

import re
from pathlib import PurePath

from sayso.node.tools.importing import json_files, json_values, tables
from sayso.node.tools.importing.records import bare
from sayso.node.tools.importing.source import Source
from sayso.store.errors import Invalid

FORMATS = ("jsonl", "json", "csv", "tsv", "text", "markdown", "mem0", "mcp")

_MARKDOWN = (".md", ".mdc", ".markdown", ".mdx", ".cursorrules", ".windsurfrules", ".clinerules", ".rules")
_UNSUPPORTED = (".yaml", ".yml", ".toml", ".xml", ".html", ".htm", ".ini")
_JSON_START = re.compile(r"""\s*(?:\{\s*(?:["'}]|\w+\s*:|$)|\[\s*(?:[{\["]|\]\s*$|$))""")
_JSON_LINE = re.compile(r'^\s*\{\s*".*\},?\s*$', re.MULTILINE)
_MARKUP = re.compile(r"^(?:#{1,6} \S|```|<!--)|\A---\n", re.MULTILINE)


def detect(source: Source) -> str:
    name, head = PurePath(source.name).name.lower(), source.head()
    if _JSON_START.match(head) or name.endswith((".json", ".jsonl", ".ndjson")):
        return json_or_jsonl(source)
    if name.endswith(_MARKDOWN):
        return "markdown"
    header = tables.find_header(head)
    if name.endswith((".csv", ".tsv", ".tab")) or (header and _is_table(header)):
        return "tsv" if header and header.separator == "\t" else "csv"
    if name.endswith(_UNSUPPORTED):
        raise Invalid(f"{source.name} is in no format that sayso reads: convert it to JSON or CSV, or give --format")
    if "```" not in head and _JSON_LINE.search(head):
        return "jsonl"  # With a damaged first line, which the reader will report.
    if _MARKUP.search(head):
        return "markdown"
    lines = [line for line in head.split("\n")[:20] if line.strip()]
    if len(lines) > 1 and (all("\t" in line.strip() for line in lines) or _looks_like_csv(lines)):
        cause = 'this looks like a table, and no header names a column "text": add one, or give --format text'
        raise source.fault(1, cause)
    return "text"


def json_or_jsonl(source: Source) -> str:
    """JSON Lines if the first line is a whole note. The suffix is no guide: the MCP server's memory.json has lines."""
    head = source.head().lstrip()
    if not head.startswith(("{", "[")):
        return "jsonl"
    try:
        first = json_values.parse(head.partition("\n")[0])
    except Invalid:
        return "json"
    if not isinstance(first, dict):
        return "json"
    holds_a_list = any(bare(name) in json_files.LISTS and isinstance(value, list) for name, value in first.items())
    return "json" if holds_a_list and "text" not in map(bare, first) else "jsonl"


def _is_table(header: tables.TableHeader) -> bool:
    if header.separator == "|" and not header.names[0]:  # A table in Markdown.
        return False
    return header.known > 1 or (header.line == 1 and "text" in map(bare, header.names))


def _looks_like_csv(lines: list[str]) -> bool:
    names = re.fullmatch(r'"?\w+"?(?:([,;])"?\w+"?)+', lines[0].strip())
    return bool(names) and all(names and names[1] in line for line in lines)

"""The words of a run of inline Markdown. Code keeps its backticks, and a line break stays one."""

import re

from markdown_it.token import Token

# Any other tag is more likely a placeholder, as in "run test <name>".
_HTML = re.compile(r"<!--|</?(?:a|b|i|u|p|br|em|strong|code|kbd|span|div|sub|sup|img|details|summary)\b(?!-)", re.I)


def words(inline: Token) -> str:
    children = inline.children or []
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

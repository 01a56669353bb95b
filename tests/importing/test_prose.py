"""Markdown and plain text: each note says by itself what it said in its place."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.store.errors import Invalid

MARKDOWN = [
    ("## Do not\n- Push to main\n- `git push -f`", ["Do not push to main", "Do not: `git push -f`"]),
    ("## ❌ Don\u2019ts\n- Hardcoding secrets\n- Never skip CI", ["Avoid hardcoding secrets", "Never skip CI"]),
    ("## What NOT to do\n### Git\n- Rebase main\n## Style\n- Use tabs", ["Do not rebase main", "Use tabs"]),
    ("## Things to avoid\n- Use of `eval`\n- Use globals", ["Avoid: Use of `eval`", "Do not use globals"]),
    ("## Do's and Don'ts\n- ✅ Use uv\n- ❌ Use pip", ["Use uv", "Do not use pip"]),
    ("## Never commit secrets\n- Use a vault", ["Never commit secrets", "Use a vault"]),
    ("## Never do these unasked\n- Deploy", ["Never do these unasked: Deploy"]),
    ("## Git (never do these)\n- Rebase main", ["Never rebase main"]),
    ("## Anti-patterns\n- **Fix:** Use uv\n### ✅ Tests\n- Use fakes", ["Fix: Use uv", "Use fakes"]),
    ("## Never commit\n- `.env`", ["Never commit: `.env`"]),
    ("## Never\n- Log tokens\n\nUse the vault for that.", ["Never log tokens", "Use the vault for that."]),
    ("## Never\n- Use mocks\n  - Write a fake", ["Never use mocks", "Write a fake"]),
    ("## Never\n- Use pip\n\nInstead:\n- Use uv", ["Never use pip", "Use uv"]),
    ("**NEVER:**\n1. Commit secrets\n\n- Use uv", ["Never commit secrets", "Use uv"]),
    ("Never:\n- Use pip\n<!-- why -->\n- Use conda", ["Never use pip", "Never use conda"]),
    ("Be brief. Agents must not:\n- Delete branches", ["Be brief.", "Agents must not delete branches"]),
    ("Do not edit these files:\n- `uv.lock`", ["Do not edit these files: `uv.lock`"]),
    ("Do not use any mocks:\n- Always use fakes", ["Do not use any mocks", "Always use fakes"]),
    ("Never use pip; do this instead:\n- Run uv", ["Never use pip; do this instead", "Run uv"]),
    ("- **Do not**:\n  - use tabs\n- Use spaces", ["Do not use tabs", "Use spaces"]),
    ("- Python\n  - Use spaces\n- Go:\n  - Use tabs", ["Python: Use spaces", "Go: Use tabs"]),
    ("When testing:\n- [ ] Keep it\n  fast. Really.", ["When testing: Keep it fast. Really."]),
    ("Never:\nPush to main\nSkip CI", ["Never push to main", "Never skip CI"]),
    ("Use `a. B`, e.g. Redis. It runs on\nPython 3.11.", ["Use `a. B`, e.g. Redis.", "It runs on Python 3.11."]),
    ("You write TypeScript\nUse fakes instead", ["You write TypeScript", "Use fakes instead"]),
    ("- See [docs](http://x.y), ~~not~~ __init__.py, run <name>", ["See docs,  __init__.py, run <name>"]),
    ("Test with:\n```sh\npytest\n```\n```\n- one\n- two\n```", ["Test with: `pytest`"]),
    ("| Do | Don't |\n|-|-|\n| Use uv | Use pip |", ["Use uv", "Do not use pip"]),
    ("| Command | Purpose |\n|-|-|\n| `make` | Build |", ["Command: `make`; Purpose: Build"]),
    ("<rules>\n- Be brief\n</rules>\n\n@docs/more.md", ["Be brief"]),
]


@pytest.mark.parametrize(("markdown", "notes"), MARKDOWN, ids=lambda value: ascii(value)[:30])
def test_markdown(read, markdown, notes):
    assert [draft.text for draft in read(markdown, "AGENTS.md")] == notes


def test_a_note_knows_its_line_and_section(read):
    markdown = "---\nglobs: *.ts\n---\n# A\n<!-- x\n- hidden -->\n## B\nOne is\nhere. Two too.\n\n<r>\n- Three\n</r>"
    drafts = read(markdown.replace("\n", "\r\n"), "a.mdc")
    assert [draft.source for draft in drafts] == ["a.mdc:8", "a.mdc:9", "a.mdc:12"]
    assert drafts[0].metadata == {"section": "A > B"}


def test_plain_text_is_a_note_to_a_line(read):
    text = (
        "Backups run, nightly. Really.\npnpm is used\n\n"
        "The billing service was moved last year from the old cluster to the\nnew one.\n"
        "Never:\n- Push to\n  main\nDeploy on Mondays\n"
    )
    assert [draft.text for draft in read(text, "notes.txt")] == [
        "Backups run, nightly. Really.",
        "pnpm is used",
        "The billing service was moved last year from the old cluster to the new one.",
        "Never push to main",
        "Deploy on Mondays",
    ]


PIECES = [
    *'\n\n\n \t:.,;"`*_|>[]{}\r\0',
    "- ",
    "  - ",
    "## ",
    "```",
    "<!--",
    "-->",
    "<b>",
    "---",
    "❌",
    "Never",
    "text",
]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(["a.md", "a.csv", "a.json", "a"]))
def test_any_file_is_read_or_refused(read, data, name):
    with suppress(Invalid):
        read(data, name)

"""The measured parts of a Markdown page, each between a pair of markers."""


def replace(page: str, section: str, text: str) -> str:
    opening, closing = f"<!-- bench:{section} -->", f"<!-- /bench:{section} -->"
    before, _, rest = page.partition(opening)
    _, found, after = rest.partition(closing)
    if not found:
        raise ValueError(f"the page needs {opening}, and {closing} after it")
    return f"{before}{opening}\n\n{text.strip()}\n\n{closing}{after}"

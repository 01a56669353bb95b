"""The manual names everything that the product offers, and stays short enough to read."""

import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

from sayso.node.core.metrics import Metrics
from sayso.node.core.operations import OPERATIONS
from sayso.node.runtime import settings
from sayso.trust import policy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
MANUAL = "\n".join(page.read_text("utf-8") for page in PAGES)


def test_every_setting_route_and_metric_is_documented():
    names = [key.rpartition(".")[2] + "`" for key in (*settings.KEYS, *policy.KEYS)]
    names += [f"`{route.method} {route.path}`" for route in OPERATIONS.values()]
    names += [f"`{family.name}" for family in Metrics().registry.collect()]
    assert [name for name in names if name not in MANUAL] == []


def test_the_manual_is_at_most_24_000_words():
    assert len(MANUAL.split()) <= 24_000


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    text = readme.read_text("utf-8")
    assert [page.name for page in others if f"({page.relative_to(ROOT).as_posix()})" not in text] == []


def test_every_link_between_pages_leads_somewhere():
    for page in [*PAGES, ROOT / "training" / "README.md"]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8", "replace"), re.MULTILINE)
            assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings], (page, anchor)


def test_every_file_and_function_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+\.py)(?::([\w.]+))?`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert len(named) > 30
    for file, names in named:
        module = file.removesuffix(".py").replace("/", ".")
        thing = import_module(f"sayso.{module}" if (ROOT / file).exists() else f"sayso.node.{module}")
        assert attrgetter(names or "__name__")(thing)

"""A program written against any release works with this one."""

import sys
from copy import deepcopy
from types import ModuleType

import click
import pytest

from sayso import Client
from tests.compat import breaking, replies, surface
from tests.compat.releases import RELEASES

# Changes that users gain by. CHANGELOG.md has the upgrade step for each.
ANNOUNCED = ("consent no longer defaults to True",)
# The frozen list took a private base class for the public class of the same name.
NEVER_TRUE = ("sayso.Node is a Inbox is gone",)


@pytest.fixture(scope="module")
def today():
    return surface.describe()


def test_nothing_public_is_gone_or_changed(release, today):
    found = breaking.changes(release.load("api"), today)
    assert [each for each in found if not each.endswith(ANNOUNCED + NEVER_TRUE)] == []


def test_commands_and_tools_answer_the_same_calls_with_at_least_the_same_fields(release, directory):
    with Client.embed(directory) as node:
        node.wait()
        for call in release.load("replies"):
            if call.get("command", [""])[0] == "scan":  # Its disputed cells were listed as islands, which they are not.
                call["command"] += ["--stale-after", "0"]
            assert set(call["fields"]) - set(replies.fields_of(call, node, directory)) == set(), call


# The rest shows that the check can fail, and that it lets additions pass.

LIBRARY = """
import msgspec
__all__ = ["Memory", "Note", "count"]

class Note(msgspec.Struct):
    text: str
    score: float = 0.5

class Memory:
    def __init__(self, path): self.path = path
    def add(self, text, agent="owner", *, wait=False): ...

def count(): ...
"""


def library(source, monkeypatch):
    module = ModuleType("library")
    monkeypatch.setitem(sys.modules, "library", module)
    exec(source, vars(module))
    return {"entries": surface.of_module(module)}


@pytest.mark.parametrize(
    ("was", "now", "complaint"),
    [
        ("wait=False", "wait=False, tags=()", None),
        ('agent="owner",', 'agent="owner", kind=None,', None),
        ("*, wait", "wait", None),
        ("0.5", "0.5\n    layer: int = 0", None),
        ("def count(): ...", "def count(): ...\ndef new(): ...\n__all__ += ['new']", None),
        (', "count"', "", "count is gone"),
        ("def add", "def put", "add is gone"),
        ("def add", "async def add", "async function"),
        ("wait=False", "block=False", "wait is gone"),
        ("wait=False", "wait=True", "no longer defaults to False"),
        ("wait=False", "wait=False, tags", "tags is now required"),
        ('agent="owner", *', '*, agent="owner"', "in that order"),
        ('text, agent="owner"', 'text, kind=None, agent="owner"', "in that order"),
        ("text, agent", "text, /, agent", "text is gone"),
        ("self.path =", "self.folder =", "path is gone"),
        ("score", "rank", "score is gone"),
    ],
)
def test_a_change_to_python(monkeypatch, was, now, complaint):
    assert was in LIBRARY
    found = breaking.changes(library(LIBRARY, monkeypatch), library(LIBRARY.replace(was, now), monkeypatch))
    assert complaint in "\n".join(found) if complaint else found == []


def command(*parameters):
    return {"entries": surface.of_command("link", click.Command("link", params=list(parameters)))}


ONE, OTHER = click.Argument(["one"]), click.Argument(["other"])
VERB = click.Option(["--verb", "-v"], type=click.Choice(["needs", "about"]))


@pytest.mark.parametrize(
    ("parameters", "complaint"),
    [
        ((ONE, OTHER, click.Argument(["third"], required=False), VERB, click.Option(["--new"])), None),
        ((ONE, OTHER, click.Option(["--verb", "-v"])), None),
        ((OTHER, ONE, VERB), "in that order"),
        ((ONE, OTHER, click.Option(["--verb"])), "-v is gone"),
        ((ONE, OTHER, click.Option(["--verb", "-v"], type=click.Choice(["needs"]))), "lost the values ['about']"),
        ((ONE, OTHER, click.Option(["--verb", "-v"], is_flag=True)), "no longer takes string"),
        ((ONE, OTHER, VERB, click.Option(["--new"], required=True)), "--new is now required"),
    ],
)
def test_a_change_to_a_command(parameters, complaint):
    found = breaking.changes(command(ONE, OTHER, VERB), command(*parameters))
    assert complaint in "\n".join(found) if complaint else found == []


@pytest.mark.parametrize(
    ("path", "value", "complaint"),
    [
        (("schemas", "Opponent", "properties", "new"), {"type": "string"}, None),
        (("entries", "tool recall", "takes", "properties", "limit", "maximum"), 500, None),
        (("entries", "route GET /v1/new"), {}, None),
        (("schemas", "Opponent", "properties", "text"), None, "disputes[]: other: text is gone"),
        (("schemas", "Cell", "properties", "text", "type"), ["string", "null"], "text may now be null"),
        (("schemas", "Cell", "required"), [], "id is no longer always there"),
        (("schemas", "Draft", "required"), ["text", "key"], "key is now required"),
        (("schemas", "Problem", "properties", "code"), None, "error body: error: code is gone"),
        (("entries", "route POST /v1/search"), None, "is gone"),
        (("entries", "tool recall", "takes", "properties", "limit", "maximum"), 5, "tighter maximum"),
        (("entries", "tool remember", "takes", "required"), ["text", "source"], "source is now required"),
        (("entries", "setting api.tls", "takes", "enum"), ["on", "off"], "lost the values ['auto']"),
        (("entries", "policy judges"), None, "is gone"),
        (("entries", "metric sayso_diffs_dropped{reason}"), None, "is gone"),
        (("entries", "error too_large", "is"), ["TooLarge", 400], "413"),
        (("entries", "python sayso.TooLarge is a Invalid"), None, "is gone"),
        (("entries", "python sayso.Classifier needs", "is", "explain"), ["self"], "explain"),
    ],
)
def test_a_change_to_the_frozen_list(path, value, complaint):
    old = RELEASES[0].load("api")
    part = new = deepcopy(old)
    for name in path[:-1]:
        part = part[name]
    if value is None:
        del part[path[-1]]
    else:
        part[path[-1]] = value
    found = breaking.changes(old, new)
    assert complaint in "\n".join(found) if complaint else found == []

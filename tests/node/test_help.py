import re

import click
import pytest
from click.testing import CliRunner

from sayso.node.commands.main import sayso

NAMES = sayso.list_commands(click.Context(sayso))
COMMANDS = {name: sayso.get_command(click.Context(sayso), name) for name in NAMES}


def listed(*command):
    """The lines under each heading of a help page, in an 80-column terminal, of which click leaves two spare."""
    page = CliRunner().invoke(sayso, [*command, "--help"], terminal_width=78).output
    sections = dict(re.findall(r"(?m)^(\w[\w ]*):\n((?:  .*\n)+)", page))
    return {heading: text.splitlines() for heading, text in sections.items() if heading != "Options"}


def test_help_lists_each_command_once_under_a_heading_with_the_everyday_ones_first():
    groups = {heading: [line.split()[0] for line in lines] for heading, lines in listed().items()}
    assert sorted(name for names in groups.values() for name in names) == sorted(NAMES)
    assert list(groups)[:2] == ["Get started", "Write and read"]
    assert {"serve", "status", "add", "ask", "search"} < {*groups["Get started"], *groups["Write and read"]}
    assert max(map(len, groups.values())) < 15


@pytest.mark.parametrize("command", [[], *([name] for name, each in COMMANDS.items() if isinstance(each, click.Group))])
def test_each_summary_is_a_whole_sentence_on_one_line(command):
    lines = [line for lines in listed(*command).values() for line in lines]
    assert lines
    assert [line for line in lines if not re.fullmatch(r"  [a-z-]+  +[A-Z].*[^.]\.", line)] == []

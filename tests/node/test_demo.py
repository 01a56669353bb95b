import re

from click.testing import CliRunner

from sayso import SaysoError, Trust
from sayso.node.commands.main import sayso
from sayso.node.doors.node import Node
from tests.clients import changing

STANDINS = ["--set", "embedding.model=tests.support.standins:WordEmbedder", "--set", "contradiction.classifier=neutral"]


def test_the_demo_prints_only_what_the_nodes_found():
    result = CliRunner().invoke(sayso, ["demo", *STANDINS])
    assert result.exit_code == 0
    assert "0 disputes found" in result.output
    assert "none was sent" in result.output
    assert "0.45" not in result.output
    assert "Nobody pays" not in result.output


def test_the_demo_shows_an_update_and_then_the_dispute():
    update, dispute = CliRunner().invoke(sayso, ["demo", *changing.FLAGS]).output.split("3. runner is cut off")
    assert re.search(r"(?s)Answer:.*ninety days.*Earlier.*thirty days.*Nobody pays", update)
    lines = [" ".join(line.split()) for line in dispute.splitlines()]
    assert {"5. 1 dispute found", "a Contradiction 21.21 (1.50 times as much)", "cy@runner 0.50 0.50 0.50"} < set(lines)
    assert lines[-1].startswith("All three nodes agree")


def test_the_demo_fails_if_the_nodes_disagree(monkeypatch):
    async def each_its_own(node):
        return [Trust(author=node.name, score=0.5)]

    monkeypatch.setattr(Node, "trust", each_its_own)
    result = CliRunner().invoke(sayso, ["demo", *STANDINS])
    assert isinstance(result.exception, SaysoError)
    assert "disagree" in str(result.exception)

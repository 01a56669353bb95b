from click.testing import CliRunner

from sayso import SaysoError, Trust
from sayso.node.cli.main import sayso
from sayso.node.node import Node

STANDINS = ["--set", "embedding.model=tests.support.standins:WordEmbedder", "--set", "contradiction.classifier=neutral"]


def test_the_demo_prints_only_what_the_nodes_found():
    result = CliRunner().invoke(sayso, ["demo", *STANDINS])
    assert result.exit_code == 0
    assert "0 disputes found" in result.output
    assert "none was sent" in result.output
    assert "0.45" not in result.output


def test_the_demo_fails_if_the_nodes_disagree(monkeypatch):
    async def each_its_own(node):
        return [Trust(author=node.name, score=0.5)]

    monkeypatch.setattr(Node, "trust", each_its_own)
    result = CliRunner().invoke(sayso, ["demo", *STANDINS])
    assert isinstance(result.exception, SaysoError)
    assert "disagree" in str(result.exception)

"""The examples, and the tutorial and the guides' snippets, run as written against the real models."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.processes import Processes, sayso, settle

pytestmark = pytest.mark.models

ROOT = Path(__file__).parents[1]
SHORT_ID = re.compile(r"\b[0-9a-f]{8}\b")
# What may differ between runs or CPUs.
VARYING = re.compile(rf"{SHORT_ID.pattern}|(confidence|similarity) [\d.]+")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """What the tutorial's `serve`, `invite` and `serve --join` make."""
    with closing(Processes(tmp_path_factory.mktemp("examples"))) as processes:
        laptop = processes.found("laptop")
        yield {"laptop": laptop, "server": processes.join(laptop, "server")}


@pytest.fixture
def shell(nodes, tmp_path):
    loopback = dict.fromkeys(("SAYSO_NODE_LISTEN", "SAYSO_API_LISTEN"), "127.0.0.1:0")
    return {"cwd": tmp_path, "env": os.environ | loopback | {"SAYSO_DIR": str(nodes["laptop"].path)}}


def test_the_tutorial_s_transcript_is_what_two_nodes_print(nodes):
    """First in the module, since it shows every author's trust."""
    transcript = "".join(blocks("docs/tutorial.md", "console"))
    real_ids = {}
    for machine, command, shown in re.findall(r"^(\w+)\$ sayso (.*)\n((?:(?!\w+\$ ).*\n)*)", transcript, re.MULTILINE):
        words = shlex.split(command, comments=True)
        done = nodes[machine].run(
            *(next((real for doc, real in real_ids.items() if doc.startswith(w)), w) for w in words)
        )
        printed = done.stdout + done.stderr
        assert done.returncode == 0, printed
        assert VARYING.sub("…", printed) == VARYING.sub("…", shown)
        real_ids |= dict(zip(SHORT_ID.findall(shown), SHORT_ID.findall(printed), strict=False))
        settle(*nodes.values())
    assert (len(real_ids), nodes["server"].json("conflicts")) == (7, [])


@pytest.mark.parametrize("page", ["mcp", "updates", "search", "inbox", "import"])
def test_the_commands_of_a_guide(shell, page):
    (shell["cwd"] / "AGENTS.md").write_text("- Keep functions short.\n")
    lines = [line for block in blocks(f"docs/{page}.md", "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines]
    assert commands
    for command in commands:
        done = sayso(*command, **shell)
        assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", ["docs/tutorial.md", "docs/python.md", "docs/langgraph.md"])
def test_python_snippets(shell, page):
    assert blocks(page, "python")
    for snippet in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", snippet], check=True, timeout=240, **shell)


PRINTS = {
    "client.py": "answer ['The upload limit is 200 MB.']",
    "embedded.py": "3\ncontradicts",
    "inbox.py": "match: The Postgres primary",
}


@pytest.mark.parametrize("example", sorted(path.name for path in (ROOT / "examples").glob("*.py")))
def test_example(shell, example):
    done = subprocess.run(
        [sys.executable, ROOT / "examples" / example], capture_output=True, text=True, timeout=240, **shell
    )
    assert done.returncode == 0, done.stderr
    assert PRINTS.get(example, "\n") in done.stdout

"""A user's type checker sees each operation's parameters and result, on every class that has the operations."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

# Under --strict, an `ignore` that hides no error is itself an error.
PROGRAM = """
from typing import assert_type

import sayso
from sayso.testing import SimulatedNode


def blocking(client: sayso.Client, simulated: SimulatedNode) -> None:
    assert_type(client.add("x", tags=["a"]), sayso.Written)
    assert_type(simulated.search("x"), list[sayso.Hit])
    assert_type(next(client.watch()), sayso.Notice)
    client.add(1)  # type: ignore[arg-type]
    simulated.search("x", colour="red")  # type: ignore[call-arg]
    with sayso.Client.embed() as embedded:
        assert_type(embedded.ask("x"), sayso.Answer)


async def awaiting(client: sayso.AsyncClient, simulated: SimulatedNode) -> None:
    assert_type(await client.get("abcd"), sayso.Cell)
    assert_type(await simulated.awaitable.check("x"), sayso.ClaimCheck)
    await client.add("x", type="opinion")  # type: ignore[arg-type]
    client.status()  # type: ignore[unused-coroutine]
    async with sayso.Node.open() as node:
        assert_type(await node.conflicts(), list[sayso.Dispute])
        await node.get()  # type: ignore[call-arg]
"""


def test_mypy_knows_the_results_and_refuses_wrong_arguments(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", tmp_path / "program.py"]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr

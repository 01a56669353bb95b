import json
import shutil
import signal
import sys
from subprocess import CompletedProcess

import pytest
import trio

from sayso.node.commands.main import main
from tests.maintenance.stores import tell_a_story


@pytest.fixture(scope="session")
def _story(tmp_path_factory):
    root = tmp_path_factory.mktemp("story")
    trio.run(tell_a_story, root)
    return root / "ana"


@pytest.fixture
def stopped(_story, tmp_path):
    """The directory of a founder that has seen a little of everything."""
    return shutil.copytree(_story, tmp_path / "ana")


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs a command in this process, which saves the second that importing takes."""

    def run(directory, *arguments):
        monkeypatch.setattr(sys, "argv", ["sayso", "--dir", str(directory), *map(str, arguments)])
        before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        with pytest.raises(SystemExit) as ended:
            main()
        for number, handler in before.items():
            signal.signal(number, handler)
        done = CompletedProcess(arguments, ended.value.code, *capsys.readouterr())
        done.json = json.loads(done.stdout) if "--json" in arguments and done.stdout else None
        return done

    return run

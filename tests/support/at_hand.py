"""A real node in this process, and its commands run without the cost of starting one."""

import json
from contextlib import contextmanager

from click.testing import CliRunner

from sayso import Client, SaysoError
from sayso.node.commands.main import sayso
from tests.support.cluster import LOOPBACK, NO_MODELS


class AtHand:
    def __init__(self, path, client):
        self.path = path
        self.client = client

    def run(self, *arguments, token=None, **options):
        command = [*map(str, arguments), "--dir", str(self.path)]
        done = CliRunner().invoke(sayso, command, env={"SAYSO_TOKEN": token}, **options)
        assert isinstance(done.exception, SystemExit | SaysoError | None), done.exception
        return done

    def json(self, *arguments, **options):
        done = self.run(*arguments, "--json", **options)
        assert done.exit_code == 0, (done.output, done.exception)
        return json.loads(done.stdout)

    def texts(self, namespace=None):
        return sorted(cell.text for cell in self.client.cells(namespace=namespace, limit=1000))


@contextmanager
def at_hand(path, settings=NO_MODELS, **options):
    with Client.embed(path, name=path.name, settings=LOOPBACK | settings, **options) as client:
        yield AtHand(path, client)

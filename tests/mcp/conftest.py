from contextlib import closing

import pytest

from sayso.node.runtime import service
from sayso.node.runtime.directory import Directory
from tests.support.processes import STANDINS, Processes, eventually


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """Shared, so each test keeps to a namespace of its own."""
    with closing(Processes(tmp_path_factory.mktemp("mcp"))) as started:
        yield started.found("desk", *STANDINS)


@pytest.fixture
def namespace(request):
    return request.node.name.replace("[", "-").rstrip("]")


@pytest.fixture
def directory(tmp_path):
    """An empty one, in which a proxy may start a node."""
    empty = Directory(tmp_path / "data dir")
    yield empty

    def ended():
        service.stop(empty)
        return not empty.has_autostarted_node()

    eventually(ended)

import io
from contextlib import closing

import pytest

from sayso.node.tools.importing.drafting import Choices
from sayso.node.tools.importing.notes import NoteFile
from sayso.node.tools.importing.source import Source
from tests.support.processes import NO_MODELS, Processes


@pytest.fixture(scope="session")
def read():
    def drafts(data, name="notes", encoding=None, **choices):
        with closing(Source(io.BytesIO(data.encode() if isinstance(data, str) else data), name, encoding)) as source:
            return [note.draft for note in NoteFile(source, Choices(**choices))]

    return drafts


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("nodes"))) as processes:
        yield processes.found("a", *NO_MODELS)

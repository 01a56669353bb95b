"""The settings that a running node has, which its flags, its environment or its program may have chosen.

They are in a file, since a node that is starting, or has its API off, cannot be asked.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from sayso.node.runtime.directory import Directory
from sayso.node.runtime.settings import Settings
from sayso.store.errors import Unavailable
from sayso.store.files import write_privately


@contextmanager
def recorded(directory: Directory, settings: Settings) -> Iterator[None]:
    directory.in_force.unlink(missing_ok=True)  # A killed node's must not pass for this one's.
    with suppress(Unavailable):  # A node can start on a full disk.
        write_privately(directory.in_force, msgspec.json.encode(settings))
    try:
        yield
    finally:
        directory.in_force.unlink(missing_ok=True)


def read(directory: Directory) -> Settings | None:
    """It means something only while the directory is in use."""
    try:
        return msgspec.json.decode(directory.in_force.read_bytes(), type=Settings)
    except (OSError, ValueError):
        return None

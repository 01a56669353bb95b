"""Leaving one cluster for another: the old node's files move into a folder, by steps that a crash cannot spoil."""

from contextlib import closing
from hashlib import sha256
from pathlib import Path

from sayso.node.runtime.directory import Directory
from sayso.store import intake
from sayso.store.database import Database
from sayso.store.errors import Invalid, Refused
from sayso.store.files import kept_in_place, sync_folder
from sayso.trust import rules

# The folder's names: while the files move in, while its cells are brought along, and afterwards.
_LEAVING, _BRINGING, _DONE = "before-joining.moving", "before-joining.copying", "before-joining"


def move_aside(directory: Directory) -> None:
    if (directory.path / _DONE).exists():
        raise Refused(f"{directory.path / _DONE} is left from an earlier move: delete it, or move it away", "not_empty")
    with closing(Database(directory.database)) as database, database.read() as txn:
        members = {name for key, name in intake.members(txn) if not rules.removed(txn, key)}
    if directory.admin_key.exists() and len(members) > 1:
        raise Refused(
            f"this node founded a cluster of {', '.join(sorted(members))}, which needs its admin key: "
            "start it as before and `sayso remove` the others, or join from an empty directory",
            "has_members",
        )
    with kept_in_place(directory.database, replacing=True):
        (directory.path / _LEAVING).mkdir(mode=0o700)
        finish_moving_aside(directory)


def finish_moving_aside(directory: Directory) -> None:
    if (directory.path / _LEAVING).exists():
        for file in (
            directory.database,
            directory.node_key,
            directory.node_certificate,
            directory.admin_key,
            directory.manifest,
        ):
            if file.exists():
                file.replace(directory.path / _LEAVING / file.name)
        sync_folder(directory.path / _LEAVING)
        (directory.path / _LEAVING).replace(directory.path / _BRINGING)
        sync_folder(directory.path)


def require_an_invitation(directory: Directory, identity_or_invitation: object) -> None:
    if identity_or_invitation is None and (directory.path / _BRINGING).exists():
        raise Invalid(f"the node in {directory.path} was stopped while joining a cluster: start it with --join again")


def unfinished(directory: Directory) -> Directory | None:
    """The old node, while its cells are still to be brought."""
    return Directory(directory.path / _BRINGING) if (directory.path / _BRINGING).exists() else None


def finished(directory: Directory) -> Directory | None:
    """The old node, once its cells have been brought, and until its user deletes it."""
    old = Directory(directory.path / _DONE)
    return old if old.database.exists() else None


def finish(directory: Directory) -> Path:
    return (directory.path / _BRINGING).replace(directory.path / _DONE)


def stand_in_request(namespace: str) -> str:
    """The request id of the forgotten cell that stands for a namespace's cells that were not brought."""
    return "left behind " + sha256(namespace.encode()).hexdigest()

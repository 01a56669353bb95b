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


def move_aside(directory: Directory) -> None:
    if _done(directory).exists():
        raise Refused(f"{_done(directory)} is left from an earlier move: delete it, or move it away", "not_empty")
    with closing(Database(directory.database)) as database, database.read() as txn:
        members = {name for key, name in intake.members(txn) if not rules.removed(txn, key)}
    if directory.admin_key.exists() and len(members) > 1:
        raise Refused(
            f"this node founded a cluster of {', '.join(sorted(members))}, which needs its admin key: "
            "start it as before and `sayso remove` the others, or join from an empty directory",
            "has_members",
        )
    with kept_in_place(directory.database, replacing=True):
        _leaving(directory).mkdir(mode=0o700)
        finish_moving_aside(directory)


def finish_moving_aside(directory: Directory) -> None:
    if _leaving(directory).exists():
        for file in (
            directory.database,
            directory.node_key,
            directory.node_certificate,
            directory.admin_key,
            directory.manifest,
        ):
            if file.exists():
                file.replace(_leaving(directory) / file.name)
        sync_folder(_leaving(directory))
        _leaving(directory).replace(_bringing(directory))
        sync_folder(directory.path)


def require_an_invitation(directory: Directory, identity_or_invitation: object) -> None:
    if identity_or_invitation is None and _bringing(directory).exists():
        raise Invalid(f"the node in {directory.path} was stopped while joining a cluster: start it with --join again")


def unfinished(directory: Directory) -> Directory | None:
    """The old node, while its cells are still to be brought."""
    return Directory(_bringing(directory)) if _bringing(directory).exists() else None


def finished(directory: Directory) -> Directory | None:
    """The old node, once its cells have been brought, and until its user deletes it."""
    old = Directory(_done(directory))
    return old if old.database.exists() else None


def finish(directory: Directory) -> Path:
    return _bringing(directory).replace(_done(directory))


def stand_in_request(namespace: str) -> str:
    """The request id of the forgotten cell that stands for a namespace's cells that were not brought."""
    return "left behind " + sha256(namespace.encode()).hexdigest()


def _leaving(directory: Directory) -> Path:
    return directory.path / "before-joining.moving"


def _bringing(directory: Directory) -> Path:
    return directory.path / "before-joining.copying"


def _done(directory: Directory) -> Path:
    return directory.path / "before-joining"

"""Looks a node over, running or not. It changes and downloads nothing, and dials only the cluster's addresses."""

import time
from contextlib import closing

from sayso.node.core.peers import remembered
from sayso.node.core.warning_codes import Code, coded
from sayso.node.doors.client.remote import Remote
from sayso.node.memory import views
from sayso.node.runtime import addresses, damage, identity, settings, tls, transport
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.identity import Identity
from sayso.node.tools.maintenance import machine_checks, network_checks
from sayso.node.tools.maintenance.diagnosis import Diagnosis
from sayso.store import authority, log, snapshot
from sayso.store.diff import id_at
from sayso.store.errors import SaysoError
from sayso.store.intake import find_damaged
from sayso.store.tables import Txn

PATIENCE_S = 10.0

_CHECKED_HERE = (Code.CLOCK_SKEW, Code.NO_PEERS)  # Warnings of `status` that a check here explains better.


def examine(directory: Directory) -> list[Diagnosis]:
    own, findings = _identity(directory)
    findings += machine_checks.disk(directory)
    peers: network_checks.ContactsByName | None = None
    latest, host = None, addresses.EVERY_INTERFACE
    if own:
        try:
            with snapshot.of(directory.database) as txn:
                peers, last = _peers(txn, own), next(log.positions(txn, reverse=True), None)
                latest = log.any_header(txn, id_at(last)) if last else None
                host = transport.default_host(directory, txn, own.key.public, own.seeds, time.time_ns() // 1000)
                findings.append(_diffs(txn))
        except snapshot.Damaged as error:
            findings.append(Diagnosis("database", "problem", str(error), damage.REMEDY))
        except SaysoError as error:
            remedy = None if directory.database.exists() else f"the node would start empty: {damage.IF_MISSING}"
            findings.append(Diagnosis("database", "problem", str(error), remedy))
        except ValueError:
            findings.append(Diagnosis("database", "problem", "a row cannot be read", "run `sayso verify`"))
    running = own is not None and directory.is_in_use()
    chosen, said = _settings(directory, running=running)
    findings += said
    if chosen is None:
        return findings
    status, said = _status(directory, chosen) if running else (None, [])
    findings += said
    if own and not running:
        findings.append(Diagnosis("node", "warning", "it is not running", "`sayso serve` starts it"))
    if status:
        detail = f"the embedder is {status.embedder or 'off'}, and the detector {status.detector or 'off'}"
        findings.append(Diagnosis("models", "ok", detail))
    elif running:  # It may have another cache, and other modules, than this process.
        findings.append(Diagnosis("models", "warning", "they were not checked, since the node gives no status"))
    else:
        findings += machine_checks.models(chosen)
    if own:
        findings += network_checks.reachability(directory, own, chosen, peers, host, status, running=running)
        findings += network_checks.clock(own.name, status, latest, time.time_ns() // 1000)
    return findings


def _identity(directory: Directory) -> tuple[Identity | None, list[Diagnosis]]:
    try:
        own = identity.load(directory)
        if own is None:
            remedy = "`sayso serve` sets one up, and --dir or SAYSO_DIR names another directory"
            return None, [Diagnosis("directory", "problem", f"there is no node in {directory.path}", remedy)]
        tls.context(directory, own.authority, server=False)
    except SaysoError as error:
        return None, [Diagnosis("directory", "problem", str(error))]
    admin = ", with an admin.key" if identity.holds_admin_key(directory) else ""
    if not admin and directory.admin_key.is_symlink():
        admin = f", with a link to an admin key that is out of reach, at {directory.admin_key.readlink()}"
    return own, [Diagnosis("directory", "ok", f"{directory.path} holds the node {own.name}{admin}")]


def _settings(directory: Directory, *, running: bool) -> tuple[settings.Settings | None, list[Diagnosis]]:
    """The running node's settings, or else those with which `sayso serve` would start from here."""
    chosen = settings.read_in_force(directory.in_force) if running else None
    try:
        settings.check_file(directory.settings)  # The next start reads it.
        if chosen is None:
            return settings.load(directory.settings, {}), []
    except SaysoError as error:
        return chosen, [Diagnosis("settings", "problem", str(error))]
    try:
        settings.load_file(directory.settings)
    except SaysoError as error:
        remedy = "the next start fails, unless its flags or environment make up for that"
        return chosen, [Diagnosis("settings", "warning", f"in {directory.settings} alone, {error}", remedy)]
    return chosen, []


def _status(directory: Directory, chosen: settings.Settings) -> tuple[views.Status | None, list[Diagnosis]]:
    if directory.stopping.exists():
        return None, [Diagnosis("node", "warning", "it is stopping", "see its log")]
    if not directory.api_address.exists():
        if chosen.api.enabled:
            detail = "it is still starting, perhaps downloading models"
            return None, [Diagnosis("node", "warning", detail, "see its log")]
        return None, [Diagnosis("node", "ok", "it is running, with its API off")]
    try:
        with closing(Remote(directory, timeout_s=PATIENCE_S)) as node:
            status: views.Status = node.send("status", {})
    except SaysoError as error:
        return None, [Diagnosis("node", "problem", f"it is running, but {error}", "see its log")]
    findings = [
        Diagnosis("node", "warning" if code in (Code.CAVEAT, Code.DOUBTED_CHECKER) else "problem", words)
        for code, words in coded(status)
        if code not in _CHECKED_HERE
    ]
    work = f"{status.backlog:,} cell(s) in the backlog and {status.behind:,} diff(s) to fetch"
    return status, [Diagnosis("node", "ok", f"it is running, with {work}"), *findings]


def _diffs(txn: Txn) -> Diagnosis:
    if damaged := find_damaged(txn, signatures=False):
        return Diagnosis("database", "problem", damage.described(damaged), damage.MENDING)
    return Diagnosis("database", "ok", f"it opens, and holds {log.count(txn):,} diff(s)")


def _peers(txn: Txn, own: Identity) -> network_checks.ContactsByName:
    """The peers that the node dials when it starts."""
    names, removed = dict(authority.admitted(txn)), authority.barred(txn)
    known: network_checks.ContactsByName = {}
    for contact in (*remembered(txn), *own.seeds):
        if contact.key not in removed and contact.addresses:
            known.setdefault(names.get(contact.key) or f"the node {contact.key.hex()[:8]}", contact)
    return known

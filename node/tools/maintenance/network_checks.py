"""The doctor's checks of a node among its peers: whether they reach each other, and whether their clocks agree.

A probe ends after the TLS handshake. It says no hello, so it never displaces the running node's own link.
"""

import socket
import ssl
from collections.abc import Iterator
from statistics import median_low

import trio

from sayso.gossip import mesh
from sayso.gossip.wire import Contact
from sayso.node.core import pace
from sayso.node.core.warning_codes import Code, coded
from sayso.node.memory import views
from sayso.node.runtime import addresses, tls, transport
from sayso.node.runtime.directory import Directory
from sayso.node.runtime.identity import Identity
from sayso.node.runtime.settings import Settings
from sayso.node.tools.maintenance.diagnosis import Diagnosis
from sayso.store.diff import MAX_DRIFT_US, AnyHeader
from sayso.store.errors import Unavailable

ContactsByName = dict[str, Contact]

_ANOTHER_NODE = ("another cluster", "answers there")
_NO_SUCH_NAME = ("not known", "name resolution", "no address associated", "getaddrinfo")
_REMEDIES = (
    (("cut off",), "`sayso cut-off` with no names heals a rehearsed partition, and `sayso remove --undo` a removal"),
    ((mesh.VERSION,), "the two run releases that share no protocol: upgrade the older"),
    (
        _ANOTHER_NODE,
        "that address now leads to some other node: correct node.advertise there, or the port that is forwarded",
    ),
    (_NO_SUCH_NAME, "the name does not resolve: correct the DNS record, or node.advertise on that node"),
    (
        ("refused",),
        "the machine is up, and nothing listens on that port: start that node, or correct its node.advertise",
    ),
    (("timed out",), "nothing came back: the machine or the node is down or paused, or a firewall drops the port"),
    (("unreachable", "no route"), "there is no route to that address: check the network or the VPN"),
    (("tls failed",), "something else listens there, or a proxy ends TLS: the port must be forwarded as plain TCP"),
)

_MAX_SKEW_S = MAX_DRIFT_US / 1e6
_CLOCK_REMEDY = (
    "set {} by NTP, as with `timedatectl set-ntp true`: nothing is lost meanwhile, "
    "but notes expire at the wrong time, and a dispute may take the later note for the earlier"
)


def reachability(
    directory: Directory,
    own: Identity,
    settings: Settings,
    peers: ContactsByName | None,
    default_host: str,
    status: views.Status | None,
    *,
    running: bool,
) -> list[Diagnosis]:
    """`peers` is None if the database, which lists them, cannot be read."""
    advertise, known = settings.node.advertise, peers or {}
    alone = not settings.node.listen and addresses.is_loopback(default_host)
    if alone and advertise and not _is_undiallable(advertise):
        advertise = ""  # While the node listens on loopback, the address cannot reach it.
    probes = {} if status else dict(known)
    if advertise and not _is_undiallable(advertise):
        probes[""] = Contact(own.key.public, (advertise,))
    failures = trio.run(_probe, probes, tls.context(directory, own.authority, server=False))
    if status:
        listen = status.listen
        findings = list(_of_a_running_node(status))
    else:
        host, port = addresses.split(settings.node.listen) if settings.node.listen else (default_host, 0)
        listen = addresses.join(host, port or directory.last_ports().get("node", 0))
        findings = list(_peers([name for name in known if name not in failures], failures.keys() - {""}, failures))
        if peers is None:
            findings = [Diagnosis("peers", "warning", "they were not checked, since the database lists them")]
    own_findings = [*([] if running else _ports_in_use(settings)), *_listening(listen, advertise, known)]
    if advertise:
        own_findings.append(_advertised(advertise, listen, failures.get(""), running=running))
    listens = "listens" if running else "would listen"
    until = ", and on every interface once it invites or joins" if alone else ""
    return (own_findings or [Diagnosis("address", "ok", f"it {listens} for peers on {listen}{until}")]) + findings


async def _probe(contacts: ContactsByName, context: ssl.SSLContext) -> dict[str, str]:
    failures = {}

    async def dial(name: str, contact: Contact) -> None:
        try:
            (await transport.dial(contact, context)).close()
        except transport.LinkFailed as error:
            failures[name] = str(error)

    async with trio.open_nursery() as nursery:
        for each in contacts.items():
            nursery.start_soon(dial, *each)
    return failures


def _of_a_running_node(status: views.Status) -> Iterator[Diagnosis]:
    linked = [peer for peer in status.peers if peer.connected]
    relayed = {name for peer in linked for name in peer.links}
    failures = {
        peer.name: peer.problem
        for peer in status.peers
        if peer.problem and peer.problem not in (mesh.FULL, mesh.DUPLICATE)
    }
    for name in sorted(failures.keys() & relayed):
        detail = f"{name} is reached only through other peers: {failures[name]}"
        yield Diagnosis("peers", "warning", detail, _remedy(failures[name]))
    # A node that has never reached its seeds does not know their names.
    unnamed = [words for code, words in coded(status) if code == Code.NO_PEERS and not failures]
    for warning in unnamed:
        yield Diagnosis("peers", "problem", warning, _remedy(warning))
    unheard = [peer.name for peer in status.peers if not (peer.addresses or peer.connected or peer.name in relayed)]
    if unheard := [name for name in unheard if name not in failures]:
        remedy = "if it has joined, run `sayso doctor` there: it must reach this node's address, or another member's"
        yield Diagnosis("peers", "warning", f"invited, and not heard of since: {', '.join(unheard)}", remedy)
    if linked or failures or not (unnamed or unheard):
        yield from _peers([peer.name for peer in linked], failures.keys() - relayed, failures)


def _peers(reached: list[str], lost: set[str], failures: dict[str, str]) -> Iterator[Diagnosis]:
    if reached or not lost:
        yield Diagnosis("peers", "ok", f"it reaches {', '.join(sorted(reached))}" if reached else "it has none to dial")
    for name in sorted(lost):
        yield Diagnosis("peers", "problem", f"cannot reach {name}: {failures[name]}", _remedy(failures[name]))


def _remedy(failure: str) -> str:
    remedies = (remedy for signs, remedy in _REMEDIES if _shows(failure, signs))
    return next(remedies, "the node keeps trying: run `sayso doctor` there too")


def _ports_in_use(settings: Settings) -> Iterator[Diagnosis]:
    """Only a port that the settings name must be free. Otherwise the node takes another."""
    api = settings.api.listen if settings.api.enabled else ""
    for what, key, address in (("peers", "node.listen", settings.node.listen), ("the API", "api.listen", api)):
        try:
            if address:
                addresses.listen(what, address, address, None).close()
        except Unavailable as error:
            yield Diagnosis("address", "problem", str(error), f"end the program that has it, or change {key}")


def _listening(listen: str, advertise: str, known: ContactsByName) -> Iterator[Diagnosis]:
    hosts = [addresses.split(address)[0] for contact in known.values() for address in contact.addresses[:1]]
    if addresses.is_loopback(addresses.split(listen)[0]) and not advertise and not all(map(_is_here, hosts)):
        detail = f"it listens on {listen}, where its peers on other machines cannot dial it"
        remedy = "that works while it can dial them; else use --listen 0.0.0.0:7470"
        yield Diagnosis("address", "warning", detail, remedy)


def _advertised(advertise: str, listen: str, failure: str | None, *, running: bool) -> Diagnosis:
    host, port = addresses.split(advertise)
    wrong = f"the advertised address {advertise} does not lead to this node, which listens on {listen}"
    remedy = "set node.advertise to the HOST:PORT that peers should dial, or to nothing, and restart"
    if _is_undiallable(advertise):
        return Diagnosis("address", "problem", f"{wrong}: nobody can dial a wildcard, or port 0", remedy)
    if failure is None and not running:
        detail = f"another copy of this node is running at the advertised address {advertise}"
        return Diagnosis("address", "problem", detail, "stop that one before starting this")
    if failure is None:
        return Diagnosis("address", "ok", f"the advertised address {advertise} leads to this node")
    cause = failure.removeprefix(f"{advertise}: ")
    elsewhere = port != addresses.split(listen)[1]
    if _shows(cause, (*_ANOTHER_NODE, *_NO_SUCH_NAME)) or (_is_here(host) and (running or elsewhere)):
        return Diagnosis("address", "problem", f"{wrong}: {cause}", remedy)
    if not running:
        return Diagnosis("address", "ok", f"the advertised address {advertise} can be tried only while the node runs")
    hairpin = "some routers forward a port only from outside, so run `sayso doctor` on a peer; if that fails too, "
    return Diagnosis("address", "warning", f"from here, {wrong}: {cause}", hairpin + remedy)


def _shows(failure: str, signs: tuple[str, ...]) -> bool:
    return any(sign in failure.lower() for sign in signs)


def _is_undiallable(address: str) -> bool:
    host, port = addresses.split(address)
    return addresses.is_wildcard(host) or not port


def _is_here(host: str) -> bool:
    return addresses.is_loopback(host) or host in (socket.gethostname(), *addresses.of_this_machine())


def clock(name: str, status: views.Status | None, latest: AnyHeader | None, now_us: int) -> Iterator[Diagnosis]:
    """No time server is asked: peers' heartbeats and the times on their diffs are the evidence."""
    skews = {peer.name: peer.clock_skew_s for peer in (status.peers if status else ()) if peer.clock_skew_s is not None}
    wrong = {peer: skew for peer, skew in skews.items() if abs(skew) > _MAX_SKEW_S}
    usual = median_low(wrong.values() or [0.0])
    alike = [peer for peer, skew in wrong.items() if abs(skew - usual) <= _MAX_SKEW_S]
    if len(alike) > max(1, len(skews) - len(alike) + 1):
        detail = f"this machine's clock is {pace.skew(-usual)} those of {', '.join(alike)}, which agree with each other"
        yield Diagnosis("clock", "problem", detail, _CLOCK_REMEDY.format("this machine's clock"))
    elif wrong:
        for peer, skew in wrong.items():
            which = "that clock" if len(wrong) < len(skews) else "both clocks"
            detail = f"the clock of {peer} is {pace.skew(skew)} this one"
            yield Diagnosis("clock", "problem", detail, _CLOCK_REMEDY.format(which))
    elif skews:
        yield Diagnosis("clock", "ok", f"it is within {max(map(abs, skews.values())):.1f} s of every linked peer's")
    elif latest and latest.time_us > now_us + MAX_DRIFT_US:
        signer = "this node" if latest.node == name else latest.node
        detail = (
            f"a diff by {signer} is dated {pace.roughly((latest.time_us - now_us) / 1e6)} from now, "
            "so this machine's clock is behind, or the signer's was ahead"
        )
        yield Diagnosis("clock", "warning", detail, _CLOCK_REMEDY.format("both clocks"))
    else:
        yield Diagnosis("clock", "ok", "no diff is dated in the future; comparing clocks needs a linked peer")

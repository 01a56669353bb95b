"""The nodes that judge as this one does: whose turn it is to check a pair, and which of them are to be trusted."""

from collections.abc import Collection

from sayso.gossip.link import PeerLink
from sayso.gossip.mesh import Mesh

DOUBTED_S = 3600.0  # Longer shuts a cheat out for longer, and costs more checks after an honest difference.
TURN_S = 0.25  # For each place in the line, or four round trips. Shorter takes over sooner, and repeats more checks.
_MIX, _WORD = 0x9E3779B97F4A7C15, 2**64 - 1


class Team:
    def __init__(self, mesh: Mesh, detector: str) -> None:
        self.own, self.detector = mesh.own.key, detector
        self.linked: dict[bytes, PeerLink] = {}
        self.doubted: dict[bytes, float] = {}  # Those that this node has caught out, and until when.
        self.out: set[bytes] = set()  # The doubted and the distrusted.
        self.late: set[bytes] = set()  # Those that were waited for in vain, and are not again until they deliver.
        self.turn_s = TURN_S
        self._mesh = mesh
        self._members: dict[bytes, int] = {}
        self._relied_on: dict[bytes, str] = {}  # The name of each peer that has been in `linked`.

    @property
    def size(self) -> int:
        return len(self._members)

    def could_help(self, link: PeerLink) -> bool:
        """A node with no classifier is glad of any."""
        return bool(link.judge) and (link.judge == self._mesh.judge or not self.detector)

    def refresh(self, distrusted: Collection[bytes], now: float) -> bool:
        """Returns whether it has changed. A node two hops away is taken to judge alike, which at worst costs a turn."""
        peers = self._mesh.peers
        self.doubted = {key: until for key, until in self.doubted.items() if until > now}
        self.out = {*distrusted, *self.doubted}
        linked = {key: link for key, link in peers.items() if self.could_help(link) and key not in self.out}
        beyond = set[bytes]().union(*(link.neighbours for link in linked.values())) - peers.keys() - self.out
        members = {self.own, *linked, *beyond}
        if linked == self.linked and members == self._members.keys():
            return False
        self.linked, self._members = linked, {key: int.from_bytes(key[:8]) for key in sorted(members)}
        self._relied_on |= {key: link.name for key, link in linked.items()}
        self.turn_s = max(TURN_S, 4 * self._mesh.round_trip_s())
        return True

    def doubt(self, peer: bytes, now: float) -> str | None:
        """Returns its name, if this node was relying on it. One with another judge is free to differ."""
        name = self._relied_on.get(peer)
        if name is None or peer in self.out:
            return None
        self.doubted[peer] = now + DOUBTED_S
        self.out.add(peer)
        return name

    def doubted_names(self, now: float) -> list[str]:
        return sorted(self._relied_on[key] for key, until in self.doubted.items() if until > now)

    def line(self, place: bytes, without: Collection[bytes]) -> list[bytes]:
        """By rendezvous hashing, so that nodes who know of different members still agree on the order of the rest."""
        salt, members = int.from_bytes(place[-8:]), self._members
        in_line = (key for key in members if key not in without)
        return sorted(in_line, key=lambda key: (members[key] ^ salt) * _MIX & _WORD)

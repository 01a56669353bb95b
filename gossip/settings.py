"""The local settings of gossip: `gossip.*`."""

from typing import Annotated

from msgspec import Meta, Struct

Seconds = Annotated[float, Meta(ge=0.01, le=3600)]


class GossipSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # What a Contradiction's energy is multiplied by. Peers clamp what they receive to their own value.
    contradiction_bonus: Annotated[float, Meta(ge=1, le=10)] = 1.5
    # A cluster of up to one more node than this is a full mesh. Higher shortens paths, and costs connections.
    max_links: Annotated[int, Meta(ge=4, le=64)] = 12
    # Lower notices a missed diff sooner, and costs idle traffic.
    heartbeat_s: Seconds = 2.0
    # A link that is silent for this long is closed. Lower notices a cut sooner, and drops more slow peers.
    link_timeout_s: Seconds = 15.0
    # The least time between routine syncs. Lower repairs sooner, and fetches more diffs that were already on their way.
    sync_interval_s: Seconds = 1.0
    # Pushes that may wait for one peer, at about 200 bytes each. Past it the weakest are left for sync to bring.
    max_queued: Annotated[int, Meta(ge=2, le=1_000_000)] = 16_384
    # Diffs of one kind from one signer that are relayed each second, after a burst of ten seconds' worth. The rest
    # travel by sync. Lower keeps a flood further out of others' way, and slows a large import in a large cluster.
    relay_rate: Annotated[float, Meta(ge=1, le=1e9)] = 100.0
    # How long a write with `copies` waits for them. Higher outlasts a peer's restart, and keeps the caller for longer.
    copies_timeout_s: Seconds = 10.0

    def __post_init__(self) -> None:
        if self.link_timeout_s < 2 * self.heartbeat_s:
            raise ValueError("link_timeout_s must be at least twice heartbeat_s")

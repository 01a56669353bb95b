"""What is checked before any node is started."""

import os
from collections.abc import Mapping
from pathlib import Path

import psutil

from sayso.node.runtime import settings
from sayso.store.errors import Invalid, Refused

GB_WITH_DETECTION, GB_WITH_EMBEDDER, GB_WITHOUT_MODELS = 1.0, 0.3, 0.1
_OURS_TO_SET = ("node.listen", "node.advertise", "api.listen", "api.enabled")


def check(count: int, given: Mapping[str, str]) -> tuple[dict[str, str], int]:
    """Refuse what no node would start with, or the machine could not hold.

    Returns the settings that are not cluster policy, and `gossip.max_links`.
    """
    if ours := [key for key in given if key in _OURS_TO_SET]:
        raise Invalid(f"{ours[0]} cannot be set here: each node takes free ports on loopback")
    local, _ = settings.check_flags(given)
    chosen = settings.load(Path(os.devnull), local)
    each_gb = GB_WITH_EMBEDDER if chosen.embedding.enabled else GB_WITHOUT_MODELS
    each_gb = GB_WITH_DETECTION if chosen.contradiction.enabled else each_gb
    memory_gb = psutil.virtual_memory().total / 2**30
    if count * each_gb > memory_gb:
        without = ", or add --set contradiction.enabled=false --set embedding.enabled=false"
        raise Refused(
            f"{count} nodes need about {count * each_gb:.0f} GB of memory, and this machine has {memory_gb:.0f}: "
            f"start fewer{without if chosen.embedding.enabled else ''}",
            "too_little_memory",
        )
    return local, chosen.gossip.max_links

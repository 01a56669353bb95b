"""Whose clock is wrong. No time server is asked: peers' heartbeats and the times on their diffs are the evidence."""

from collections.abc import Iterator
from statistics import median_low

from sayso.node.core import pace
from sayso.node.memory import views
from sayso.node.tools.maintenance.diagnosis import Diagnosis
from sayso.store.diff import MAX_DRIFT_US, AnyHeader

_LIMIT_S = MAX_DRIFT_US / 1e6
_REMEDY = (
    "set {} by NTP, as with `timedatectl set-ntp true`: nothing is lost meanwhile, "
    "but notes expire at the wrong time, and a dispute may take the later note for the earlier"
)


def examine(name: str, status: views.Status | None, latest: AnyHeader | None, now_us: int) -> Iterator[Diagnosis]:
    skews = {peer.name: peer.clock_skew_s for peer in (status.peers if status else ()) if peer.clock_skew_s is not None}
    wrong = {peer: skew for peer, skew in skews.items() if abs(skew) > _LIMIT_S}
    usual = median_low(wrong.values() or [0.0])
    alike = [peer for peer, skew in wrong.items() if abs(skew - usual) <= _LIMIT_S]
    if len(alike) > max(1, len(skews) - len(alike) + 1):
        detail = f"this machine's clock is {pace.skew(-usual)} those of {', '.join(alike)}, which agree with each other"
        yield Diagnosis("clock", "problem", detail, _REMEDY.format("this machine's clock"))
    elif wrong:
        for peer, skew in wrong.items():
            which = "that clock" if len(wrong) < len(skews) else "both clocks"
            detail = f"the clock of {peer} is {pace.skew(skew)} this one"
            yield Diagnosis("clock", "problem", detail, _REMEDY.format(which))
    elif skews:
        yield Diagnosis("clock", "ok", f"it is within {max(map(abs, skews.values())):.1f} s of every linked peer's")
    elif latest and latest.time_us > now_us + MAX_DRIFT_US:
        signer = "this node" if latest.node == name else latest.node
        detail = (
            f"a diff by {signer} is dated {pace.roughly((latest.time_us - now_us) / 1e6)} from now, "
            "so this machine's clock is behind, or the signer's was ahead"
        )
        yield Diagnosis("clock", "warning", detail, _REMEDY.format("both clocks"))
    else:
        yield Diagnosis("clock", "ok", "no diff is dated in the future; comparing clocks needs a linked peer")

"""The threads that a node's models run in."""

import os

import pytest
import trio

from sayso.detect.detector import Detector
from sayso.detect.model_set import Models
from sayso.detect.models import adapters
from sayso.detect.settings import ContradictionSettings
from sayso.node.runtime import models
from sayso.node.runtime.runtime import in_thread
from tests.support.standins import NegationClassifier


async def test_a_call_whose_thread_begins_after_the_stop_is_not_made(monkeypatch):
    """A model that runs while the interpreter exits can abort the process."""
    late, calls = [], []

    async def begin_later(run, **options):
        late.append(run)
        await trio.sleep_forever()

    monkeypatch.setattr(trio.to_thread, "run_sync", begin_later)
    with trio.move_on_after(0):
        await in_thread(lambda: calls.append(1), trio.CapacityLimiter(1))
    late[0]()
    assert calls == []


@pytest.mark.parametrize(
    ("cores", "quota", "built_in", "settings", "checks"),
    [
        (6, "max 100000", True, {}, 6),
        (6, None, True, {"threads": 2}, 3),
        (64, None, True, {}, 8),
        (64, "250000 100000", True, {}, 3),
        (1, None, True, {}, 2),
        (6, None, False, {}, 2),
        (6, None, True, {"max_concurrent_checks": 1}, 1),
    ],
)
def test_the_built_in_judge_is_given_the_idle_cores(monkeypatch, tmp_path, cores, quota, built_in, settings, checks):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(models, "CPU_QUOTA", tmp_path / "cpu.max")
    if quota:
        models.CPU_QUOTA.write_text(quota)
    chosen, classifier = ContradictionSettings(**settings), NegationClassifier()
    classifier.name = adapters.judge_name() if built_in else "mine"
    assert models.concurrent_checks(chosen, Models(detector=Detector(chosen, classifier))) == checks

import gc
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.detect import verdicts
from sayso.detect.detector import Detector, Neighbour, Note
from sayso.detect.protocols import AuthorAware
from sayso.detect.settings import ContradictionSettings
from sayso.detect.verdicts import Verdicts
from tests.detect.helpers import Always


def against(detector, prior, new):
    return detector.check(Note(new, None), [Neighbour(b"id", Note(prior, None), earlier=True)])


def test_a_pair_is_judged_once_across_checks_and_thresholds_and_only_that_call_is_counted():
    classifier = Always()
    detector = Detector(ContradictionSettings(), classifier)
    checks = [against(each, "It is on", "It is off") for each in (detector, detector, detector.lenient)]
    assert [(check.considered, len(check.findings)) for check in checks] == [(1, 1), (0, 1), (0, 1)]
    assert classifier.asked == [("It is on", "It is off")]


def test_the_order_the_cut_and_the_authors_make_another_pair():
    class Aware(Always, AuthorAware):
        def classify(self, prior, new, two_authors=False):
            return super().classify(prior, new)

    pairs = [("ab", "c", False), ("c", "ab", False), ("a", "bc", False), ("ab", "c", True), ("\ud800", "c", False)]
    for classifier, calls in ((Aware(), 5), (Always(), 4)):  # A user's own is not told of the authors.
        remembered = Verdicts(classifier)
        for pair in pairs * 2:
            remembered.of(*pair)
        assert len(classifier.asked) == calls


def test_a_failure_is_not_remembered():
    classifier = Always(confidence=7)
    remembered = Verdicts(classifier)
    with pytest.raises(Exception, match="must return a Judgement"):
        remembered.of("a", "b", False)
    classifier.answer = Always().answer
    assert remembered.of("a", "b", False) == classifier.answer


def test_threads_share_one_call_and_another_pair_does_not_wait_for_it():
    class Slow(Always):
        def classify(self, prior, new):
            answer = super().classify(prior, new)
            assert new == "quick" or released.wait(30)
            return answer

    released, classifier = threading.Event(), Slow()
    remembered = Verdicts(classifier)
    with ThreadPoolExecutor(4) as pool:
        slow = [pool.submit(remembered.of, "a", "slow", False) for _ in range(3)]
        pool.submit(remembered.of, "a", "quick", False).result()
        released.set()
    assert [each.result() for each in slow] == [classifier.answer] * 3
    assert sorted(classifier.asked) == [("a", "quick"), ("a", "slow")]


def test_only_so_many_are_kept_and_none_of_their_words(monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_VERDICTS", 2)
    classifier, secret = Always(), "".join(["hunter", "2"])
    remembered, references = Verdicts(classifier), sys.getrefcount(secret)
    for text in ("a", "b", secret, "b", "a"):
        remembered.of("first", text, False)
    assert [new for _, new in classifier.asked] == ["a", "b", "hunter2", "a"]
    classifier.asked.clear()
    assert sys.getrefcount(secret) == references
    assert not any(b"hunter" in key for key in kept_keys(remembered))


def kept_keys(remembered):
    keys = [each[0] for each in gc.get_referents(remembered._slot_for) if isinstance(each, tuple)]
    assert len(keys) == verdicts.MAX_VERDICTS
    return keys

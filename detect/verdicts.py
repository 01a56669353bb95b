"""A classifier's latest verdicts, so that a pair of texts is judged once however many cells repeat it."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b

import msgpack

from sayso.detect import protocols
from sayso.detect.protocols import AuthorAware, Classifier, Judgement

MAX_VERDICTS = 16_384  # About 7 MB. Past this, the one that was used longest ago is dropped.


@dataclass(slots=True)
class _Slot:
    judgement: Judgement | None = None
    lock: threading.Lock = field(default_factory=threading.Lock)


class Verdicts:
    """Threads that ask about one pair at once share one call. A failure is not kept."""

    def __init__(self, classifier: Classifier) -> None:
        self._classifier = classifier
        # By a digest, so that the words of a forgotten cell do not stay in memory.
        self._slot_for: Callable[[bytes], _Slot] = lru_cache(MAX_VERDICTS)(lambda digest: _Slot())

    def of(self, prior: str, new: str, two_authors: bool, on_call: Callable[[], object] = lambda: None) -> Judgement:
        """`on_call` is run if the classifier had to be asked, and answered."""
        asked = (prior, new, two_authors and isinstance(self._classifier, AuthorAware))
        slot = self._slot_for(blake2b(msgpack.packb(asked, unicode_errors="surrogatepass"), digest_size=16).digest())
        with slot.lock:
            if slot.judgement is None:
                slot.judgement = protocols.judge(self._classifier, *asked)
                on_call()
            return slot.judgement

"""Putting cells back in the backlog when a node starts with other models than those that read them."""

from sayso.detect import parts
from sayso.detect.language import is_english
from sayso.detect.model_set import Models
from sayso.detect.models import adapters
from sayso.store import backlog, log, marks, meta, vectors
from sayso.store.backlog import Priority
from sayso.store.diff import id_at
from sayso.store.tables import Txn

_JUDGE = b"judge"  # In META: the built-in judge that has checked, or is checking, every cell.


def for_another_embedder(txn: Txn, embedder: str) -> int:
    """Drop the vectors of the last one, and queue their cells. Returns how many there were."""
    embedded = vectors.embedded(txn)
    vectors.start_over(txn, embedder)
    for position in embedded:
        waiting = backlog.priority_of(txn, position) is not None
        backlog.join(txn, backlog.TO_EMBED, position, Priority.AGAIN if waiting else Priority.REEMBED)
    return len(embedded)


def for_better_models(txn: Txn, models: Models) -> int:
    """Queue the cells that these models would read better than those that did. Returns how many there were."""
    built_in, judge, last_judge = models.multilingual, adapters.judge_name(), meta.get(txn, _JUDGE)
    if models.detector and models.detector.name == judge and last_judge != judge.encode():
        note_the_judge(txn)
        places = vectors.embedded(txn)
    elif last_judge is None:  # Release 1 embedded every cell whole, and as English.
        meta.put(txn, _JUDGE, b"none")
        texts = (
            (place, content.text) for place in vectors.embedded(txn) if (content := log.content(txn, id_at(place)))
        )
        places = [place for place, text in texts if len(parts.of(text)) > 1 or (built_in and not is_english(text))]
    else:  # The models for other languages may be within reach now.
        unread = (log.place(txn, cell_id) for cell_id in marks.unreadable(txn) if built_in)
        places = [place for place in unread if vectors.slots_at(txn, place)]
    for place in places:
        priority = backlog.priority_of(txn, place)
        backlog.join(txn, backlog.TO_EMBED, place, Priority.RECHECK if priority is None else priority)
    return len(places)


def note_the_judge(txn: Txn) -> None:
    meta.put(txn, _JUDGE, adapters.judge_name().encode())

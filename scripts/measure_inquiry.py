"""Measure the judgements behind `ask`, `check` and the sweep, for docs/relevance.md.

    python scripts/measure_inquiry.py [--errors] [--only PART] FOLDER ...
    python scripts/measure_inquiry.py --pairs FOLDER_OF_PAIRS --lookalikes STORE.jsonl
    python scripts/measure_inquiry.py --fit

A FOLDER is like scripts/inquiry_notes/tuning. `--pairs` and `--lookalikes` take the formats of `sayso eval`.
`--fit` prints the weights of detect/inquiry/relevance.py, from the tuning part alone.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sayso.detect import loading, parts
from sayso.detect.detector import Detector, Note
from sayso.detect.inquiry import unspaced
from sayso.detect.inquiry.question import read_question
from sayso.detect.inquiry.relevance import Relevance, Signs
from sayso.detect.protocols import Embedder
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings
from sayso.store import terms

Row = dict[str, Any]

TUNING = Path(__file__).parent / "inquiry_notes" / "tuning"
HITS = 20  # By cosine, and as many by shared terms.
ANSWER_WEIGHT = 1.25  # How much more a missed answer counts in the fit than an irrelevant note.
RIDGE = 0.05
# A sentence of the lookalikes, and the question that it answers.
TEMPLATES = {
    r"The (native language|CEO) of (.+?) is .+": r"What is the \1 of \2?",
    r"(.+)'s (father|mother) is .+": r"Who is \1's \2?",
    r"(.+) was created by .+": r"Who created \1?",
    r"(.+) is headquartered in .+": r"Where is \1 headquartered?",
    r"(.+) is in .+": r"Which country is \1 in?",
}


def rows(path: Path) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def share(part: int, whole: int) -> str:
    return f"{part / max(1, whole):.0%} ({part}/{whole})"


def searches(
    notes: Sequence[Row], questions: Sequence[Row], embedder: Embedder | None
) -> Iterator[tuple[Row, list[Row], list[float | None]]]:
    """Each question with its hits and their cosines, from a plain stand-in for the node's hybrid search."""
    held = [set(terms.of_cell(note["text"])) for note in notes]
    spread = Counter(term for each in held for term in each)
    vectors = embedder.embed([note["text"] for note in notes]) if embedder else None
    for question in questions:
        asked = sorted(set(terms.of_query(question["question"])))
        rarity = np.array([sum(1 / spread[term] for term in asked if term in each) for each in held])
        found = {int(at) for at in np.argsort(-rarity, kind="stable")[: HITS if embedder else 2 * HITS] if rarity[at]}
        if embedder is None:
            yield question, [notes[at] for at in sorted(found)], [None] * len(found)
            continue
        cosines = vectors @ embedder.embed([question["question"]])[0]
        hits = sorted(found.union(np.argsort(-cosines)[:HITS].tolist()))
        yield question, [notes[at] for at in hits], [float(cosines[at]) for at in hits]


def measure_questions(notes: Sequence[Row], questions: Sequence[Row], embedder: Embedder | None, errors: bool) -> None:
    count: Counter[str] = Counter()
    spent_ms = []
    for question, hits, cosines in searches(notes, questions, embedder):
        started = time.process_time()
        # A new one each time, so that the cost is that of a cold cache.
        verdicts = Relevance(embedder).to_question(question["question"], [hit["text"] for hit in hits], cosines)
        spent_ms.append(1000 * (time.process_time() - started))
        passed = {hit["id"] for hit, verdict in zip(hits, verdicts, strict=True) if verdict}
        wanted = set(question["answers"])
        if wanted:
            outcome = "right" if passed & wanted else "wrong" if passed else "unknown"
            count.update(["answerable", outcome, question["kind"], f"{question['kind']} {outcome}"])
            count.update(passed=len(passed), irrelevant=len(passed - wanted))
            count.update(disputed=int(len(wanted) > 1), both=int(len(wanted) > 1 and wanted <= passed))
        else:
            count.update(unanswerable=1, answered=int(bool(passed)))
        for note in notes if errors else ():
            if note["id"] in passed ^ wanted:
                print("   ", "missed" if note["id"] in wanted else "passed", question["question"], "|", note["text"])
    print("  With the embedder" if embedder else "  With no embedder")
    for label, part, whole in (
        ("answered with a right note", "right", "answerable"),
        ("wrongly unknown", "unknown", "answerable"),
        ("answered with wrong notes only", "wrong", "answerable"),
        ("both sides of a disagreement", "both", "disputed"),
        ("irrelevant among the notes passed", "irrelevant", "passed"),
        ("unanswerable, and answered", "answered", "unanswerable"),
        *((f"right, {kind}", f"{kind} right", kind) for kind in sorted({each["kind"] for each in questions})),
    ):
        print(f"    {label}: {share(count[part], count[whole])}")
    print(f"    CPU: median {np.median(spent_ms):.0f} ms, most {max(spent_ms):.0f} ms")


def measure_pairs(
    name: str, judge: Any, pairs: Sequence[tuple[str, str, bool]], embedder: Embedder, errors: bool
) -> None:
    count: Counter[tuple[bool, bool]] = Counter()
    spent_s = 0.0
    for one, other, wanted in pairs:
        vectors = embedder.embed([one, other])
        started = time.process_time()
        found = judge(one, other, float(vectors[0] @ vectors[1])) > 0
        spent_s += time.process_time() - started
        count[wanted, found] += 1
        if errors and found != wanted:
            print("   ", "missed" if wanted else "passed", one, "|", other)
    true, false = (share(count[side, True], count[side, True] + count[side, False]) for side in (True, False))
    print(f"  {name}: true pairs accepted {true}, false pairs accepted {false}, {1000 * spent_s / len(pairs):.0f} ms")


def lookalike_questions(store: Sequence[Row]) -> tuple[list[Row], list[Row]]:
    """Every other fact is left out of the store, so that its question has near misses and no answer."""
    notes = list(store[::2])
    kept = {note["id"] for note in notes}
    answers: dict[str, list[str]] = {}
    for fact in store:
        for pattern, question in TEMPLATES.items():
            if match := re.fullmatch(pattern, fact["text"]):
                answers.setdefault(match.expand(question), []).extend({fact["id"]} & kept)
                break
    questions = [{"question": text, "answers": ids, "kind": "as written"} for text, ids in answers.items()]
    return notes, questions[:200]


def fit(embedder: Embedder) -> Signs:
    relevance = Relevance(embedder)
    examples = [
        (signs, hit["id"] in question["answers"])
        for question, hits, cosines in searches(
            rows(TUNING / "notes.jsonl"), rows(TUNING / "questions.jsonl"), embedder
        )
        if not unspaced.is_unspaced(question["question"])
        for hit, cosine in zip(hits, cosines, strict=True)
        if (signs := relevance.signs(read_question(question["question"]), hit["text"], cosine or 0.0))
    ]
    inputs, labels = (np.array(column, dtype=float) for column in zip(*examples, strict=True))
    counts = np.where(labels, ANSWER_WEIGHT, 1.0)
    weights = np.zeros(inputs.shape[1])
    for _ in range(30):  # Newton's method.
        guesses = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * counts * guesses * (1 - guesses)) @ inputs + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, inputs.T @ (counts * (guesses - labels)) + RIDGE * weights)
    return Signs(*weights.round(2).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--only", choices=["questions", "claims", "problems"])
    parser.add_argument("--pairs", type=Path)
    parser.add_argument("--lookalikes", type=Path)
    parser.add_argument("--fit", action="store_true")
    parser.add_argument("--errors", action="store_true", help="print each mistake")
    options = parser.parse_args()
    embedder = loading.load_embedder(EmbeddingSettings())
    if options.fit:
        print(fit(embedder))
    if options.pairs or (options.folders and options.only in (None, "claims")):
        settings = ContradictionSettings()
        detector = Detector(settings, loading.load_classifier(settings))

    def supports(note: str, claim: str, _: float) -> float:
        return detector.supports(*(Note(text, embedder.embed(parts.to_embed(text))) for text in (note, claim)))

    for folder in options.folders:
        print(folder.name)
        for each in (embedder, None) if options.only in (None, "questions") else ():
            measure_questions(rows(folder / "notes.jsonl"), rows(folder / "questions.jsonl"), each, options.errors)
        if options.only in (None, "claims"):
            claims = [(row["note"], row["claim"], row["supported"]) for row in rows(folder / "claims.jsonl")]
            measure_pairs("Claims", supports, claims, embedder, options.errors)
        if options.only in (None, "problems"):
            problems = [(row["problem"], row["text"], row["answered"]) for row in rows(folder / "problems.jsonl")]
            measure_pairs("Problems", Relevance(embedder).to_problem, problems, embedder, options.errors)
    for path in sorted(options.pairs.glob("*.jsonl")) if options.pairs else ():
        pairs = [(row["prior"], row["new"], row["label"] == "entailment") for row in rows(path)]
        measure_pairs(path.stem, supports, pairs, embedder, options.errors)
    if options.lookalikes:
        notes, questions = lookalike_questions(rows(options.lookalikes))
        for name, case in (("as written", str), ("in lower case", str.lower)):
            print("Lookalikes,", name)
            cased = [question | {"question": case(question["question"]), "kind": name} for question in questions]
            for each in (embedder, None):
                measure_questions(notes, cased, each, options.errors)


if __name__ == "__main__":
    main()

"""Measure `ask` on files of {notes, questions}, and its speed in a large store. docs/accuracy.md has the results.

.venv/bin/python scripts/measure_answers.py recall FILE... [--mem0]
.venv/bin/python scripts/measure_answers.py speed
"""

import argparse
import json
import statistics
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import trio

import sayso
from benchmarks import corpus, grown, peers, workers
from run import ROOT
from sayso import Draft, Judgement, Stance
from sayso.detect import loading, parts
from sayso.detect.models import hub
from sayso.detect.settings import EmbeddingSettings
from sayso.node.tools import story

WORK = ROOT / ".bench"
STORY = ROOT / "training" / "tuning" / "stories" / "tickets"


def marks(question: dict, texts: list[str], turns: dict[str, set[str]]) -> tuple[str, bool]:
    """What the question tests, and whether these texts, given as the answer, pass."""
    if "answers" in question:
        return "newest first", any(each.lower() in text.lower() for each in question["answers"] for text in texts[:1])
    if not question["answerable"]:
        return "abstained", not texts
    return "answered with the evidence", any(turns[text].intersection(question["turns"]) for text in texts)


async def by_sayso(notes: list[str], questions: list[str], folder: Path) -> dict[str, list[list[str]]]:
    """A conflict is neither an answer nor an abstention, so it is given as a text that matches nothing."""
    async with sayso.Node.open(folder / "node", settings=grown.CHECKED) as node:
        await node.add_many([Draft(text) for text in notes])
        await node.wait(timeout=3600)
        answers = [await node.ask(question) for question in questions]
        return {
            "ask": [[""] if each.outcome == "conflict" else [cell.text for cell in each.cells] for each in answers],
            "search, top 5": [[hit.text for hit in await node.search(each, limit=5)] for each in questions],
        }


def by_mem0(notes: list[str], questions: list[str], folder: Path) -> list[list[str]]:
    """With sayso's embedder, and no LLM."""
    (folder / "corpus.json").write_text(json.dumps(notes + questions))
    np.save(folder / "corpus.npy", loading.load_embedder(EmbeddingSettings()).embed(notes + questions))
    worker = workers.Worker(
        peers.python(WORK, "mem0"), "stores.recall_of_mem0", folder, notes=notes, questions=questions
    )
    with closing(worker):
        return [hits[:5] for hits in worker.hear()]


def recall(files: list[Path], *, mem0: bool) -> None:
    passed: Counter[tuple[str, str]] = Counter()
    asked: Counter[tuple[str, str]] = Counter()
    for file in files:
        data = json.loads(file.read_bytes())
        notes, questions = [each["text"] for each in data["notes"]], [each["question"] for each in data["questions"]]
        turns: dict[str, set[str]] = {text: set() for text in ("", *notes)}
        for note in data["notes"]:
            turns[note["text"]].update(note.get("turns", ()))
        with workers.scratch(WORK) as folder:
            given = trio.run(by_sayso, notes, questions, folder)
            given |= {"mem0, top 5": by_mem0(notes, questions, folder)} if mem0 else {}
        for system, answers in given.items():
            for question, texts in zip(data["questions"], answers, strict=True):
                test, right = marks(question, texts, turns)
                asked[test, system] += 1
                passed[test, system] += right
    for (test, system), total in sorted(asked.items()):
        print(f"{test}, {system}: {passed[test, system] / total:.0%} ({passed[test, system]}/{total})")


class Updates:
    """Reports each change of the one fact at once. The judge would take half an hour over them."""

    name = "updates"

    def classify(self, prior: str, new: str) -> Judgement:
        if "limit is now" in prior and "limit is now" in new:
            return Judgement(Stance.CONTRADICTS, 1.0, update=True)
        denied = (" not " in prior or " never " in prior) != (" not " in new or " never " in new)
        return Judgement(Stance.CONTRADICTS if denied else Stance.NEUTRAL, 1.0)


async def median_s(node: sayso.Node, questions: list[str]) -> float:
    await node.ask(questions[0])
    times = []
    for question in questions:
        started = time.perf_counter()
        await node.ask(question)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


async def in_a_large_store(folder: Path) -> None:
    """A story's notes and questions, in one namespace with the benchmarks' corpus."""
    loaded, told = corpus.load(WORK), story.read(STORY)
    embedder = corpus.Precomputed(loaded)
    embedder.name = hub.EMBEDDER.label
    async with sayso.Node.open(folder, settings=grown.UNCHECKED, embedder=embedder) as node:
        await grown.fill(node, [text for text in loaded.notes if len(parts.of(text)) == 1])  # Parts have no vectors.
    async with sayso.Node.open(folder, settings=grown.CHECKED) as node:
        await node.add_many([Draft(note.text, note.author, type=note.type) for note in told.notes])
        await node.wait(timeout=3600)
        seconds = await median_s(node, [each.question for each in told.questions])
        print(f"{(await node.status()).cells:,} cells: {seconds:.3f} s")


async def after_many_updates(folder: Path, key: str | None) -> None:
    question, written = "What is the queue limit?", 0
    async with sayso.Node.open(folder, settings=grown.CHECKED, classifier=Updates()) as node:
        for count in (500, 5000):
            texts = {f"The queue limit is now {1000 + number}.": number for number in range(written, count)}
            await node.add_many([Draft(text, f"agent{number % 2}", key=key) for text, number in texts.items()])
            await node.wait(timeout=3600)
            right = [cell.text for cell in (await node.ask(question)).cells] == list(texts)[-1:]
            seconds, written = await median_s(node, [question] * 21), count
            print(
                f"{count:,} updates, {'by' if key else 'with no'} key: {seconds:.3f} s, {'right' if right else 'WRONG'}"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=("recall", "speed"))
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--mem0", action="store_true", help="install mem0 into .bench, and run it too")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    if options.job == "recall":
        recall(options.files, mem0=options.mem0)
        return
    with workers.scratch(WORK) as folder:
        trio.run(after_many_updates, folder / "keyed", "limit")
        trio.run(after_many_updates, folder / "keyless", None)
        trio.run(in_a_large_store, folder / "large")


if __name__ == "__main__":
    main()

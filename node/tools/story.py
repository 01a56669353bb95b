"""Playing a story on a fresh node: agents write its notes in order, nobody rules, and its questions are scored."""

import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import trio
from msgspec import Struct

from sayso.detect.labelled import Text, read_rows
from sayso.node.doors.node import Node
from sayso.node.memory import views
from sayso.store.errors import Invalid

TOP = 5  # The hits of a plain search, which is scored as an answer beside `ask`.
Grade = Literal["right", "misleading", "needless_conflict", "needless_unknown"]


class StoryNote(Struct, frozen=True):
    text: Text
    author: str = views.OWNER
    namespace: str = "default"
    type: views.CellType = "fact"


class StoryQuestion(Struct, frozen=True):
    question: Text
    expect: Literal["answer", "conflict", "unknown"]
    namespace: str | None = None
    kind: str = "other"
    answer_contains: Text | None = None
    must_not_contain: Text | None = None

    def __post_init__(self) -> None:
        if self.expect != "unknown" and not self.answer_contains:
            raise ValueError(f"a question that expects {self.expect} needs answer_contains")
        if self.expect == "conflict" and not self.must_not_contain:
            raise ValueError("a question that expects conflict needs must_not_contain, for the other side")


class StoryClaim(Struct, frozen=True):
    claim: Text
    true_now: bool
    namespace: str | None = None


class Story(NamedTuple):
    notes: list[StoryNote]
    questions: list[StoryQuestion]
    claims: list[StoryClaim]


class WrongAnswer(Struct, frozen=True):
    error: str
    kind: str
    asked: str
    given: list[str]


class StoryScore(Struct, frozen=True):
    questions: int
    ask: dict[str, int]  # How many questions got each grade.
    search: dict[str, int]  # The same, for a plain search.
    by_kind: dict[str, dict[str, int]]  # For `ask`.
    median_ask_s: float
    false_claims: int
    false_claims_supported: int
    true_claims: int
    true_claims_contradicted: int
    true_claims_supported: int
    waiting_for_review: int
    trust: dict[str, float]
    mistakes: list[WrongAnswer]


def read(folder: Path) -> Story:
    if not folder.is_dir():
        raise Invalid(f"{folder} is not a folder. A story is one, with notes.jsonl and questions.jsonl in it.")
    notes = read_rows(folder / "notes.jsonl", StoryNote)
    questions = read_rows(folder / "questions.jsonl", StoryQuestion)
    claims = folder / "claims.jsonl"
    return Story(notes, questions, read_rows(claims, StoryClaim) if claims.exists() else [])


async def play(story: Story, settings: Mapping[str, object], step: Callable[[], object] = lambda: None) -> StoryScore:
    """`step` is called after each note, question and claim."""
    alone = {"node.listen": "127.0.0.1:0", "api.enabled": False, "scan.every_hours": 0}
    with tempfile.TemporaryDirectory(prefix="sayso-story-") as folder:
        async with Node.open(folder, name="story", settings={**settings, **alone}) as node:
            for number, note in enumerate(story.notes, 1):
                try:
                    await node.add(note.text, agent=note.author, namespace=note.namespace, type=note.type, wait=True)
                except Invalid as error:
                    raise Invalid(f"note {number}: {error}") from None
                step()
            while (status := await node.status()).backlog and not status.warnings:  # noqa: ASYNC110
                await trio.sleep(0.1)
            return await score(node, story, step)


async def score(node: Node, story: Story, step: Callable[[], object]) -> StoryScore:
    asked: list[tuple[str, Grade]] = []
    searched: Counter[str] = Counter()
    times, mistakes = [], []
    for each in story.questions:
        started = time.perf_counter()
        answer = await node.ask(each.question, namespace=each.namespace)
        times.append(time.perf_counter() - started)
        texts = [cell.text for cell in answer.cells]
        asked.append((each.kind, grade := grade_of(each, answer.outcome, texts)))
        if grade != "right":
            mistakes.append(WrongAnswer(grade, each.kind, each.question, texts))
        hits = [hit.text for hit in await node.search(each.question, namespace=each.namespace, limit=TOP)]
        searched[grade_of(each, "answer" if hits else "unknown", hits)] += 1
        step()
    verdicts: Counter[tuple[bool, str]] = Counter()
    for claim in story.claims:
        checked = await node.check(claim.claim, namespace=claim.namespace)
        verdicts[claim.true_now, checked.verdict] += 1
        if checked.verdict == ("contradicts" if claim.true_now else "supports"):
            kind, texts = f"{str(claim.true_now).lower()} claim", [cell.text for cell in checked.cells]
            mistakes.append(WrongAnswer(checked.verdict, kind, claim.claim, texts))
        step()
    return StoryScore(
        questions=len(asked),
        ask=Counter(grade for _, grade in asked),
        search=searched,
        by_kind={kind: Counter(grade for each, grade in asked if each == kind) for kind in dict(asked)},
        median_ask_s=round(statistics.median(times), 3),
        false_claims=sum(not claim.true_now for claim in story.claims),
        false_claims_supported=verdicts[False, "supports"],
        true_claims=sum(claim.true_now for claim in story.claims),
        true_claims_contradicted=verdicts[True, "contradicts"],
        true_claims_supported=verdicts[True, "supports"],
        waiting_for_review=(await node.review(limit=1)).total,
        trust={each.author.removesuffix("@story"): each.score for each in await node.trust()},
        mistakes=mistakes,
    )


def grade_of(question: StoryQuestion, outcome: str, texts: Sequence[str]) -> Grade:
    wanted, unwanted = (
        part is not None and any(part in text for text in texts)
        for part in (question.answer_contains, question.must_not_contain)
    )
    if outcome == "answer":
        return "right" if wanted and not unwanted else "misleading"
    if outcome == "conflict":
        return "right" if question.expect == "conflict" and wanted and unwanted else "needless_conflict"
    return "right" if question.expect == "unknown" else "needless_unknown"

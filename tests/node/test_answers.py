"""Answers from a running node with the real models."""

import json
from datetime import UTC, datetime

import pytest
import trio
from click.testing import CliRunner

from sayso import Invalid
from sayso.node.commands.evaluate import evaluate
from sayso.node.tools import story

pytestmark = pytest.mark.models

JWT = "JWT validation lives in src/auth/jwt.py. Tokens expire after 15 minutes."
JWT_MOVED = "JWT validation moved to src/security/tokens.py."
BERLIN, LISBON = "User lives in Berlin.", "User just moved to Lisbon."
TEA, COFFEE = "The usual drink is tea.", "The usual drink is coffee."
REFUND = "Refunded $240 on 2026-12-16 for the duplicate November charge."
BUILD = "Build #1042 on main failed in the lint step."
ADDRESS = "Die Lieferadresse des Kunden ist Hauptstraße 5, München."
MOVED = "Der Kunde ist umgezogen. Neue Lieferadresse: Elbchaussee 12, Hamburg."
CASES = [  # The notes, a question, the answer, and what is earlier.
    ([BERLIN, LISBON], "Where does the user live?", [LISBON], [BERLIN]),
    ([TEA, COFFEE, TEA], "What is the usual drink?", [TEA], [COFFEE]),
    ([JWT, JWT_MOVED], "When do tokens expire?", [JWT], []),
    ([JWT, JWT_MOVED], "Where is JWT validation?", [JWT_MOVED], [JWT]),
    ([REFUND], "Has this customer had a refund?", [REFUND], []),
    ([BUILD], "Did build #1042 pass?", [BUILD], []),
    (["Ana is on call this week."], "Which editor does Ana use?", [], []),
    ([ADDRESS, MOVED], "What is the delivery address?", [MOVED], [ADDRESS]),
]


def texts(cells):
    return [cell.text for cell in cells]


async def test_questions_get_what_is_true_now(cluster):
    node = await cluster.start("a", embedder=None, classifier=None)
    found = []
    for number, (notes, question, _, _) in enumerate(CASES):
        for text in notes:
            await node.add(text, agent="ana", namespace=f"case{number}")
        await node.wait()
        answer = await node.ask(question, namespace=f"case{number}")
        found.append((notes, question, texts(answer.cells), texts(answer.earlier)))
        assert texts(answer.near) == ([] if answer.cells else notes)
    assert found == CASES

    claims = [(LISBON, 0), ("User lives in Lisbon.", 0), (BERLIN, 0), ("Tokens expire after 15 minutes.", 2)]
    verdicts = [(await node.check(claim, namespace=f"case{number}")).verdict for claim, number in claims]
    assert (verdicts[0], verdicts[1] != "contradicts", *verdicts[2:]) == ("supports", True, "contradicts", "supports")

    npm = await node.add("web-app uses npm as its package manager.", agent="ana", namespace="web")
    pnpm = await node.revise(npm.id, "web-app uses pnpm as its package manager.", agent="ben", wait=True)
    assert texts((await node.ask("Which package manager does web-app use?", namespace="web")).cells) == [pnpm.text]

    for year, employer in ((2026, "Globex"), (2022, "Initech")):
        await node.add(
            f"Maya works at {employer}.", namespace="cv", said_at=datetime(year, 1, 1, tzinfo=UTC), wait=True
        )
    for as_of, employer in ((None, "Globex"), (datetime(2023, 1, 1, tzinfo=UTC), "Initech")):
        answer = await node.ask("Where does she work?", namespace="cv", as_of=as_of)
        assert texts(answer.cells) == [f"Maya works at {employer}."]
    assert {each.score for each in await node.trust()} == {0.5}


async def test_eval_story_scores_ask_beside_a_plain_search(tmp_path):
    files = {
        "notes": [{"text": BERLIN, "author": "ana"}, {"text": LISBON, "author": "ben"}],
        "questions": [
            {
                "question": "Where does the user live?",
                "expect": "answer",
                "answer_contains": part,
                "must_not_contain": other,
            }
            for part, other in (("Lisbon", "Berlin"), ("Paris", None))
        ],
        "claims": [{"claim": BERLIN, "true_now": False}],
    }
    for name, rows in files.items():
        (tmp_path / f"{name}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    result = await trio.to_thread.run_sync(CliRunner().invoke, evaluate, ["story", str(tmp_path), "--json"])
    report = json.loads(result.stdout)
    assert (report["ask"], report["search"]) == ({"right": 1, "misleading": 1}, {"misleading": 2})
    assert (report["false_claims_supported"], report["waiting_for_review"], len(report["mistakes"])) == (0, 0, 1)
    (tmp_path / "questions.jsonl").write_text('{"question": "Why?", "expect": "answer"}')
    with pytest.raises(Invalid, match=r"questions\.jsonl, line 1: .*needs answer_contains"):
        story.read(tmp_path)

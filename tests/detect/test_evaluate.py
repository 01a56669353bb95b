import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from sayso.node.commands.evaluate import evaluate
from sayso.store.errors import Invalid, Unavailable

STAND_INS = [
    *("--set", "embedding.model=tests.support.standins:WordEmbedder"),
    *("--set", "contradiction.classifier=tests.support.standins:NegationClassifier"),
]
STORE = [
    {"id": "a", "text": "the queue is shared"},
    {"id": "b", "text": "the cache is warm"},
    {"id": "c", "text": "the cache is not warm"},
    {"id": "d", "text": "the mail is sent", "role": "trap", "kind": "other-subject"},
    {"id": "e", "text": "the queue is never shared", "role": "planted", "contradicts": "a", "kind": "negation"},
    {"id": "f", "text": "the mail is not sent \x1b", "role": "planted", "contradicts": "a", "kind": "astray"},
]


def write(file, rows):
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


def run(*arguments):
    return CliRunner().invoke(evaluate, [*map(str, arguments)], catch_exceptions=False).stdout


def counts(figures):
    return {name: (rate["count"], rate["of"]) for name, rate in figures.items()}


def test_a_planted_note_counts_only_against_the_right_note_and_lookalikes_count_apart(tmp_path):
    write(tmp_path / "team.jsonl", STORE)
    write(tmp_path / "lookalikes.jsonl", STORE[1:3])
    report = json.loads(run("stores", tmp_path, "--json", *STAND_INS))
    assert counts(report["sayso"]["overall"]) == {
        "real_flagged": (1, 3),
        "lookalikes_flagged": (1, 2),
        "planted_caught": (1, 2),
        "traps_flagged": (0, 1),
        "real_as_clash": (1, 3),
        "rewarded": (0, 7),
    }
    assert counts(report["sayso"]["flagged_by_kind"])["planted: astray"] == (0, 1)
    assert list(report["sayso"]["by_source"]) == list(report["plain"]["by_source"]) == ["lookalikes", "team"]


def test_pairs_give_precision_recall_and_false_confirmations(tmp_path):
    rows = [
        ("it is on", "it is not on", "contradiction"),
        ("it is on", "it is off", "contradiction"),
        ("it is on", "it is down", "contradiction"),
        ("it is up", "it is never up", "neutral"),
        ("ana calls ben", "ben calls ana", "neutral"),
        ("it is up", "It is up!", "entailment"),
    ]
    write(tmp_path / "few.jsonl", [dict(zip(("prior", "new", "label"), row, strict=True)) for row in rows])
    report = json.loads(run("pairs", tmp_path / "few.jsonl", "--json", "--no-baseline", *STAND_INS))
    assert report["plain"] is None
    assert counts(report["sayso"]["overall"]) == {
        "precision": (1, 2),
        "recall": (1, 3),
        "confirmations": (1, 1),
        "false_confirmations": (1, 5),
        "told_apart": (0, 0),
    }
    errors = [mistake["error"] for mistake in report["sayso"]["errors"]]
    assert errors == ["missed", "missed", "false alarm", "false confirmation"]


def test_a_three_way_classifier_calls_every_update_a_clash(tmp_path):
    pair = {"prior": "it is on", "new": "it is not on", "label": "contradiction"}
    write(tmp_path / "few.jsonl", [pair | {"kind": kind} for kind in ("clash", "update", "update", "other")])
    report = json.loads(run("pairs", tmp_path, "--json", *STAND_INS))
    assert counts(report["sayso"]["overall"])["told_apart"] == (1, 3)


def test_errors_are_listed_safely_and_the_trade_off_is_drawn(tmp_path):
    write(tmp_path / "team.jsonl", STORE)
    printed = run("stores", tmp_path, "--errors", "--plot", tmp_path / "curve.svg", *STAND_INS)
    assert "50.0% 1/2" in printed
    assert "new    the mail is not sent \\x1b" in printed
    drawn = [title.text for title in ElementTree.parse(tmp_path / "curve.svg").findall(".//{*}path/{*}title")]
    assert sorted(drawn) == ["plain recipe", "plain recipe", "sayso", "sayso"]  # A curve and a dot for each.


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "holds no .jsonl file"),
        (b"\n", "is empty"),
        (b'{"id": 1, "text": "a"}\n{"id": 2', "line 2"),
        (b'{"prior": "a", "new": "b"}', "line 1: .*missing required field"),
        ('{"id": 1, "text": "a"}'.encode("utf-16"), "Save it as UTF-8"),
        (b'{"id": 1, "text": "a"}\n{"id": 2, "text": "b", "contradicts": 1}', 'needs "role": "planted"'),
        (b'{"id": 1, "text": "\xff"}', "line 1"),
        (b'{"id": 1, "text": "a"}\n{"id": 1, "text": "b"}', "two notes have the id 1"),
        (b'{"id": 1, "text": "a", "role": "planted", "contradicts": 7}', "an earlier note's id"),
    ],
)
def test_a_bad_file_is_refused_before_any_model_is_loaded(tmp_path, content, message):
    if content:
        (tmp_path / "team.jsonl").write_bytes(content)
    with pytest.raises(Invalid, match=message):
        run("stores", tmp_path, "--set", "embedding.model=absent")


def test_a_plot_is_not_written_under_another_formats_name(tmp_path):
    write(tmp_path / "team.jsonl", STORE)
    with pytest.raises(Invalid, match=r"must end in \.svg"):
        run("stores", tmp_path, "--plot", tmp_path / "curve.png", *STAND_INS)


def test_a_null_kind_is_no_kind(tmp_path):
    write(tmp_path / "team.jsonl", [{"id": 1, "text": "the cache is warm", "kind": None}])
    report = json.loads(run("stores", tmp_path, "--json", *STAND_INS))
    assert list(report["sayso"]["flagged_by_kind"]) == ["real: unspecified"]


def test_a_classifier_that_breaks_midway_is_named(tmp_path):
    write(tmp_path / "team.jsonl", STORE)
    with pytest.raises(Unavailable, match="stopped: KeyError"):
        run("stores", tmp_path, *STAND_INS, "--set", "contradiction.classifier=tests.detect.test_loading:Raising")

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.detect import examiner
from sayso.detect.detector import Detector, Neighbour
from sayso.detect.explain import differing_words
from sayso.detect.models.neutral import NeutralClassifier
from sayso.detect.protocols import Stance
from sayso.detect.settings import ContradictionSettings
from sayso.detect.wording import lexicon
from sayso.store.errors import Unavailable
from tests.detect.helpers import REGRESSION, Always, FixedNli, check, stances
from tests.support.standins import WordEmbedder

EMBEDDER = WordEmbedder()


def detector(classifier, **changes):
    return Detector(ContradictionSettings(**changes), classifier, EMBEDDER)


def at(similarity, classifier, prior, new, **changes):
    return detector(classifier, **changes).check(new, [Neighbour(b"id", prior, similarity, earlier=True)])


@pytest.mark.parametrize("classifier", [NeutralClassifier(), FixedNli(neutral=1.0)], ids=["neutral", "neutral model"])
def test_only_a_classifier_finds_anything(classifier):
    lenient = detector(classifier, threshold=0.0, entailment_threshold=0.0)
    results = [check(lenient, EMBEDDER, row["prior"], row["new"]) for row in REGRESSION]
    assert sum(result.considered for result in results) > 50
    assert [finding for result in results for finding in result.findings] == []


def test_a_vetoed_pair_costs_no_call_of_the_model():
    model = FixedNli(contradicts=1.0)
    assert at(0.9, model, "The auth service listens on 80", "The mail service listens on 90").considered == 0
    assert model.calls == 0
    assert stances(at(0.9, model, "The auth service listens on 80", "The auth service listens on 90")) == [
        "contradicts"
    ]


def test_a_users_classifier_is_not_overruled_by_the_vetoes_or_the_language_check():
    assert stances(at(0.9, Always(), "Auth listens on 80", "Mail listens on 90")) == [Stance.CONTRADICTS]
    assert stances(at(0.9, Always(), "数据库使用主从复制", "数据库不使用主从复制")) == [Stance.CONTRADICTS]


@pytest.mark.parametrize(
    ("stance", "confidence", "found"),
    [("contradicts", 0.7, True), ("contradicts", 0.69, False), ("entails", 0.9, True), ("entails", 0.89, False)],
)
def test_each_stance_has_its_threshold(stance, confidence, found):
    assert stances(at(0.8, Always(Stance(stance), confidence), "It is on", "It is off")) == [stance] * found


def test_the_classifier_sees_the_earlier_cell_first_whichever_is_checked():
    classifier = Always()
    for from_prior in (False, True):
        result = check(detector(classifier), EMBEDDER, "Backups run", "Backups never run", from_prior=from_prior)
        assert result.findings[0].negated == "new"
    assert classifier.asked == [("Backups run", "Backups never run")] * 2


@pytest.mark.parametrize(
    ("new", "proposed"),
    [
        ("Nobody should point anything at `ledger_v2` until further notice", True),
        ("We agreed yesterday to retire the importer before summer arrives", True),
        ("Lunch is served at noon", False),
    ],
)
def test_below_the_band_a_pair_goes_on_only_if_it_names_one_subject(new, proposed):
    prior = "The importer copies fresh rows into `ledger_v2` every night"
    assert at(0.3, Always(), prior, new).considered == proposed


@pytest.mark.parametrize(
    ("new", "contradicts"),
    [
        ("queue drains into the archive after 120 seconds!", False),
        ("The queue drains into the archive after 3 minutes", True),
        ("The queue drains into the archive before 2 minutes", True),
        ("The queue never drains into the archive after 2 minutes", True),
        ("The archive drains into the queue after 2 minutes", True),
    ],
)
def test_above_the_band_only_a_restatement_is_let_off(new, contradicts):
    prior = "The queue drains into the archive after 2 minutes"
    assert stances(at(0.99, Always(), prior, new)) == [Stance.CONTRADICTS] * contradicts


SYMBOLS = [
    ("Page when the load is > 8", "Page when the load is < 8"),
    ("Skip a row if its state == done", "Skip a row if its state != done"),
    ("A seat costs £20", "A seat costs ¥20"),
    ("Smoke tests: 🟢", "Smoke tests: 🔴"),
]


@pytest.mark.parametrize(("prior", "new"), SYMBOLS)
def test_another_symbol_is_no_restatement(prior, new):
    assert stances(at(0.99, Always(), prior, new)) == [Stance.CONTRADICTS]


@pytest.mark.parametrize(
    ("prior", "new"),
    [
        *SYMBOLS,
        ("Restart the broker at noon.", "Bad habits:\n- Restart the broker at noon."),
        ("The broker has 3 nodes.", "The broker has 3 nodes. Scratch that."),
        ("The broker has 3 nodes.", "The broker has 3 nodes. Update: 5."),
        ("The broker has 3 nodes.", "This is a myth.\nThe broker has 3 nodes."),
        ("The broker has 3 nodes.", "The broker has 3 nodes (outdated)."),
        ("The broker has 3 nodes.", "The broker has 3 nodes, which is wrong."),
        ("The broker has 3 nodes.", "~~The broker has 3 nodes.~~"),
        ("Do:\n- Pin versions\nAvoid:\n- Vendor code", "Do:\n- Vendor code\nAvoid:\n- Pin versions"),
        ("Build the images with docker.", "Build the images with dockerx."),
        ("Build the images with docker.", "Always build the base images with podman."),
        ("Releases are cut from trunk.", "Releases are cut from mainline."),
        ("Releases are cut from stable.", "Releases are cut from stable/v2."),
        ("The uplink carries 40 GB a day.", "The uplink carries 40 Gb a day."),
    ],
)
def test_a_retraction_or_a_changed_value_earns_nothing_even_from_a_credulous_model(prior, new):
    credulous = FixedNli(entails=1.0)
    assert stances(at(0.99, credulous, prior, prior)) == [Stance.ENTAILS]
    assert stances(at(0.99, credulous, prior, new)) == []


def test_one_pair_of_cells_has_a_budget_of_tokens():
    class Metered(FixedNli):
        tokens = 0

        def infer(self, premise, hypothesis):
            self.tokens += self.length(premise, hypothesis)
            return super().infer(premise, hypothesis)

    model = Metered(0.2, 0.0, 0.8)
    rest = "for every request that reaches the gateway from a partner network " * 3
    prior, new = ("\n".join(f"Keep {count + line} copies {rest}." for line in range(4)) for count in (10, 20))
    assert stances(at(0.9, model, prior, new)) == [Stance.CONTRADICTS]
    assert examiner.MAX_TOKENS / 2 < model.tokens <= examiner.MAX_TOKENS


def test_a_classifiers_failure_reaches_the_caller():
    class Broken(Always):
        def classify(self, prior, new):
            raise ConnectionError("down")

    with pytest.raises(ConnectionError):
        at(0.8, Broken(), "It is on", "It is off")


@pytest.mark.parametrize(
    ("stance", "confidence"), [("maybe", 0.9), (Stance.CONTRADICTS, float("nan")), (Stance.CONTRADICTS, 7), ([], "1")]
)
def test_an_answer_outside_the_protocol_is_an_error_and_not_a_finding(stance, confidence):
    with pytest.raises(Unavailable, match="must return a Judgement"):
        at(0.8, Always(stance, confidence), "It is on", "It is off")


def test_the_name_fits_a_diff():
    classifier = Always()
    classifier.name = "é" * 100
    assert detector(classifier).name == "é" * 32


_PIECES = "The It Use Do Only No run runs used tests Ana Ana's cache-01 `a/b` 3 3.10 2h 9am hourly May n't İ ß 数"
_MARKS = ", ; : . ( ) - = ? ` \n"
_words = st.sampled_from(f"{_PIECES} {_MARKS}".split(" ")) | st.sampled_from(sorted(lexicon.FUNCTION_WORDS))
_texts = st.lists(_words, max_size=12).map(" ".join) | st.text()


@settings(max_examples=400)
@given(_texts, _texts, _texts)
def test_any_two_texts_get_one_verdict_from_either_side(shared, one, other):
    eager = detector(FixedNli(0.2, 0.0, 0.8), threshold=0.0, min_similarity=-1.0, english_only=False)
    prior, new = f"{shared} {one}", f"{shared} {other}"
    from_new, from_prior = (check(eager, EMBEDDER, prior, new, from_prior=side).findings for side in (False, True))
    assert [(each.stance, each.confidence) for each in from_new] == [
        (each.stance, each.confidence) for each in from_prior
    ]


@pytest.mark.parametrize("piece", ["a", "a ", "a-", "1,", "(", "`", "Go on. ", "x\n", "not ", "if a, ", "5 min "])
def test_a_cell_at_the_size_limit_costs_a_bounded_number_of_calls(piece):
    model = FixedNli(0.2, 0.0, 0.8)
    prior, new = ("".join(f"{piece * 7}{side}{number}" for number in range(2000))[: 16 * 1024] for side in "pq")
    at(0.9, model, prior, new, threshold=0.0)
    assert model.calls <= 40
    assert differing_words(prior, new) != ([], [])

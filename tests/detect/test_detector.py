import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.detect import parts
from sayso.detect.detector import MATCHES, SUSPICIONS, Detector, Neighbour, Note
from sayso.detect.explain import differing_words
from sayso.detect.loading import NeutralClassifier
from sayso.detect.protocols import Judgement, PairRefused, Stance
from sayso.detect.settings import ContradictionSettings
from sayso.store.errors import Unavailable
from tests.detect.helpers import REGRESSION, Always, check, note, stances
from tests.support.standins import NegationClassifier, WordEmbedder

EMBEDDER = WordEmbedder()
FILLER = " ".join(f"Step {number} of runbook chapter {number * 7} was rehearsed." for number in range(12))


def detector(classifier, **changes):
    return Detector(ContradictionSettings(**changes), classifier)


def placed(text, similarity=1.0):
    return Note(text, np.array([[similarity, (1 - similarity**2) ** 0.5]], np.float32))


def at(similarity, classifier, prior, new, **changes):
    return detector(classifier, **changes).check(placed(new), [Neighbour(b"id", placed(prior, similarity), True)])


def test_only_a_classifier_finds_anything():
    lenient = detector(NeutralClassifier(), threshold=0.0, entailment_threshold=0.0)
    results = [check(lenient, EMBEDDER, row["prior"], row["new"]) for row in REGRESSION]
    assert sum(result.considered for result in results) > 50
    assert [finding for result in results for finding in result.findings] == []


class AsWritten:
    """A screen whose suspicion is the number that ends the earlier note."""

    def suspicion(self, prior, new, prior_vector, new_vector):
        return float(prior.split()[-1])


def judged(classifier, texts):
    """Those of the neighbours, nearest first, that get past the screen; and how many findings there are."""
    neighbours = [Neighbour(b"%d" % at, placed(text, 0.9 - at / 100), True) for at, text in enumerate(texts)]
    result = Detector(ContradictionSettings(), classifier, AsWritten()).check(placed("It is off"), neighbours)
    return [prior for prior, _ in classifier.asked], len(result.findings)


def test_each_pair_that_comes_to_nothing_raises_the_screens_bar_and_a_finding_does_not():
    _, second, third, last = SUSPICIONS
    scores = (0, second / 2, second, second, third, third, last, last)
    texts = [f"{name} {score}" for name, score in zip("abcdefgh", scores, strict=True)]
    assert judged(Always(), texts) == (texts, 8)
    assert judged(Always(Stance.NEUTRAL), texts) == ([*texts[::2], texts[-1]], 0)


@pytest.mark.parametrize(("suspicion", "skippable"), [(0, True), (SUSPICIONS[-1], True), (1, False)])
def test_a_finding_says_whether_an_honest_peer_may_have_skipped_its_pair(suspicion, skippable):
    neighbours = [Neighbour(b"id", placed(f"It is {suspicion}"), True)]
    for screen, expected in ((AsWritten(), skippable), (None, False)):
        found = Detector(ContradictionSettings(), Always(), screen).check(placed("It is off"), neighbours)
        assert found.contradiction.skippable is expected


def test_repeats_of_a_neighbour_raise_the_bar_once():
    other = f"b {SUSPICIONS[1]}"
    assert judged(Always(Stance.NEUTRAL), ["a 0"] * 3 + [other]) == (["a 0", other], 0)


def test_a_second_look_is_not_screened_and_that_changes_no_later_check():
    class OfTheFurther(Always):
        def classify(self, prior, new):
            return self.answer if prior.startswith("Further") else Judgement(Stance.NEUTRAL, 1.0)

    screened, new = Detector(ContradictionSettings(), OfTheFurther(), AsWritten()), placed("It is off")
    neighbours = [Neighbour(b"1", placed("Nearer 0"), True), Neighbour(b"2", placed("Further 0", 0.9), True)]
    assert screened.lenient.check(new, neighbours).contradiction
    assert screened.check(new, neighbours, however_far=True).contradiction
    assert screened.check(new, neighbours).findings == ()


def test_a_users_classifier_is_taken_at_its_word_in_any_language():
    assert stances(at(0.9, Always(), "Auth listens on 80", "Mail listens on 90")) == [Stance.CONTRADICTS]
    assert stances(at(0.9, Always(), "数据库使用主从复制", "数据库不使用主从复制")) == [Stance.CONTRADICTS]


def test_a_users_classifier_may_say_that_a_contradiction_is_an_update():
    classifier = Always()
    assert at(0.9, classifier, "It is on", "It is off").contradiction.kind == "clash"
    classifier.answer = Judgement(Stance.CONTRADICTS, 0.9, update=True)
    assert at(0.9, classifier, "It is on", "It is off").contradiction.kind == "update"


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
    ("similarities", "judged"),
    [([0.26, 0.24], 1), ([0.4] * 6, 2), ([0.6] * 5 + [0.4], 5)],
)
def test_each_further_neighbour_must_be_closer_to_be_judged(similarities, judged):
    neighbours = [Neighbour(b"%d" % n, placed(f"Note {n}", each), True) for n, each in enumerate(similarities)]
    assert detector(Always()).check(placed("It is on"), neighbours).considered == judged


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
    ("The uplink carries 40 GB a day", "The uplink carries 40 Gb a day"),
]


@pytest.mark.parametrize(("prior", "new"), SYMBOLS)
def test_another_symbol_is_no_restatement(prior, new):
    assert stances(at(0.99, Always(), prior, new)) == [Stance.CONTRADICTS]


class BySentence(NegationClassifier):
    """Reads a part without its note's opening."""

    def classify(self, prior, new):
        return super().classify(*(text.rpartition(": ")[2] for text in (prior, new)))


@pytest.mark.parametrize("from_prior", [False, True])
def test_a_long_note_is_judged_by_its_parts_and_the_sentence_is_kept(from_prior):
    prior = f"{FILLER} Backups run nightly on the vault. {FILLER}"
    found = check(
        detector(BySentence()), EMBEDDER, prior, "Backups never run nightly on the vault.", from_prior=from_prior
    )
    assert prior[slice(*found.contradiction.prior_span)] == "Backups run nightly on the vault."
    assert found.contradiction.new_span is None


def test_the_sentence_is_found_in_a_short_note_too():
    class Anywhere(NegationClassifier):
        def classify(self, prior, new):
            return Judgement(Stance.CONTRADICTS if "warm" in prior and "cold" in new else Stance.NEUTRAL, 0.9)

    prior, new = "The cache is warm. Lunch is at noon.", "Lunch is over. The cache is cold. Tea is next."
    found = check(detector(Anywhere()), EMBEDDER, prior, new).contradiction
    assert (prior[slice(*found.prior_span)], new[slice(*found.new_span)]) == (
        "The cache is warm.",
        "The cache is cold.",
    )


def test_a_part_is_judged_after_its_notes_opening():
    class Wary(BySentence):
        def classify(self, prior, new):
            return Judgement(Stance.NEUTRAL, 0.9) if "Acme" in prior else super().classify(prior, new)

    for customer, found in (("Acme", False), ("Globex", True)):
        prior = f"These are notes on the account of {customer}. {FILLER} Backups run nightly on the vault."
        result = check(detector(Wary()), EMBEDDER, prior, "Backups never run nightly on the vault.")
        assert bool(result.contradiction) is found


def test_what_two_long_notes_share_is_not_judged_and_a_part_earns_no_backing():
    agreeable = Always(Stance.ENTAILS)
    prior, new = f"{FILLER} The cache is always warm.", f"{FILLER} The cache is kept warm."
    assert check(detector(agreeable), EMBEDDER, prior, new).findings == ()
    assert agreeable.asked
    assert all("cache" in one + other for one, other in agreeable.asked)


def test_a_long_note_that_quotes_a_sentence_and_then_denies_it_contradicts_it():
    quoted = "Backups run nightly on the vault."
    new = f"{quoted} Backups never run nightly on the vault. {FILLER}"
    assert check(detector(BySentence()), EMBEDDER, quoted, new).contradiction


def test_support_is_the_classifiers_entailment_of_the_claim_by_a_part():
    held, claim = (
        note(EMBEDDER, f"{FILLER} Backups run nightly on the vault."),
        note(EMBEDDER, "Backups run nightly on the vault"),
    )
    assert detector(BySentence()).supports(held, claim) == 0.99
    assert detector(BySentence()).supports(claim, held) == 0
    assert detector(Always(Stance.ENTAILS, 0.8)).supports(held, claim) == 0


def test_a_refused_pair_supports_nothing_and_leaves_a_note_unreadable():
    class Refusing(Always):
        def classify(self, prior, new):
            raise PairRefused("Too long.")

    assert detector(Refusing()).supports(placed("The port is 80."), placed("It is port 80.")) == 0
    assert at(0.9, Refusing(), "The port is 80.", "It is port 80.").unreadable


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
_texts = st.lists(st.sampled_from([*f"{_PIECES} {_MARKS}".split(" "), FILLER]), max_size=12).map(" ".join) | st.text()


@settings(max_examples=300)
@given(_texts, _texts, _texts)
def test_any_two_texts_get_one_verdict_from_either_side(shared, one, other):
    eager = detector(Always(), threshold=0.0, min_similarity=-1.0)
    prior, new = f"{shared} {one}", f"{shared} {other}"
    from_new, from_prior = (check(eager, EMBEDDER, prior, new, from_prior=side) for side in (False, True))
    assert stances(from_new) == stances(from_prior)


@pytest.mark.parametrize("piece", ["a", "a ", "a-", "1,", "(", "`", "Go on. ", "x\n", "not ", "数。", "5 min "])
def test_a_cell_at_the_size_limit_costs_a_bounded_number_of_calls(piece):
    texts = ("".join(f"{piece * 7}{side}{number}" for number in range(2000)) for side in "pq")
    prior, new = (text.encode()[: 16 * 1024].decode(errors="ignore") for text in texts)
    result = check(detector(Always(Stance.NEUTRAL), min_similarity=-1.0), EMBEDDER, prior, new)
    assert 0 < result.considered <= 2 * parts.ABOUT_MOST_PARTS * MATCHES
    assert differing_words(prior, new) != ([], [])


def test_without_spans_a_contradiction_costs_one_call():
    neighbours = [Neighbour(b"id", placed("It is old. It is on."), True)]
    full, brief = (detector(Always()).check(placed("It is new. It is off."), neighbours, spans=each) for each in (1, 0))
    assert (full.considered, brief.considered, brief.contradiction.prior_span) == (5, 1, None)

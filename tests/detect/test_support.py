import pytest

from sayso.detect.detector import Detector
from sayso.detect.protocols import PairRefused, Stance
from sayso.detect.settings import ContradictionSettings
from tests.detect.helpers import Always, FixedNli
from tests.support.standins import WordEmbedder

WORKER = "The ingest worker retries failed jobs three times. It uses exponential backoff. Ask Omar before changing it."
SUPPORTED = [
    ("Billing uses Postgres.", "The billing system runs on Postgres."),
    ("Priya is the owner of the search service.", "Priya owns the search service."),
    ("Sessions expire after 60 minutes.", "Sessions time out after an hour."),
    ("Never force-push to main.", "Do not force-push to main."),
    ("The audit ended on 18 July 2024.", "The audit ended in July."),
    (WORKER, "The ingest worker uses exponential backoff."),
    (WORKER, "The ingest worker retries failed jobs 3 times. It uses exponential backoff."),
]
OVERSTATED = [
    ("The API listens on port 8080.", "The API listens on port 8081."),
    ("Alice lives in Berlin.", "Alicia lives in Berlin."),
    ("project-17 is due in June.", "project-18 is due in June."),
    ("Install dependencies with pnpm.", "Install dependencies with npm."),
    ("Never force-push to main.", "Never force-push to master."),
    ("Never force-push to main.", "Never push to main."),
    ("Backups are kept for 35 days.", "Logs are kept for 35 days."),
    ("The plan costs $20.", "The plan costs €20."),
    ("The gateway calls the ledger.", "The ledger calls the gateway."),
    ("All endpoints need a token, except the health check.", "All endpoints need a token."),
    ("The API listens on port 8080. That is no longer true.", "The API listens on port 8080."),
    ("Never do:\n- Commit the keys.", "Commit the keys."),
    ("Is the cache shared?", "The cache is shared."),
    (WORKER, "The email worker uses exponential backoff."),
    (WORKER, "The ingest worker uses exponential backoff. It retries five times."),
]


def detector(classifier):
    return Detector(ContradictionSettings(), classifier, WordEmbedder())


@pytest.mark.models
@pytest.mark.parametrize(
    ("note", "claim"), [*SUPPORTED, *OVERSTATED, ("Billing uses Postgres.", "Billing does not use Postgres.")]
)
def test_a_note_supports_what_it_says_and_no_more(real_detector, real_embedder, note, claim):
    one, other = real_embedder.embed([note, claim])
    assert (real_detector.supports(note, claim, float(one @ other)) > 0) is ((note, claim) in SUPPORTED)


@pytest.mark.parametrize(("note", "claim"), OVERSTATED)
def test_an_overstatement_is_refused_even_by_a_model_that_agrees_with_everything(note, claim):
    assert detector(FixedNli(entails=1.0)).supports(note, claim, 0.9) == 0


def test_the_model_has_the_say_on_what_the_wording_allows():
    note, claim = WORKER, "The ingest worker uses exponential backoff."
    assert detector(FixedNli(entails=0.95)).supports(note, claim, 0.8) == 0.95
    assert detector(FixedNli(entails=0.6)).supports(note, claim, 0.8) == 0


def test_an_unrelated_note_costs_no_call_and_a_long_one_few():
    model = FixedNli(neutral=1.0)
    assert detector(model).supports("The cats sleep all day.", "We keep the logs.", 0.1) == model.calls == 0
    long = " ".join(f"The worker runs job {number} at night." for number in range(500))
    assert detector(model).supports(long, "The worker runs at night.", 0.8) == 0
    assert 0 < model.calls <= 2


def test_text_that_the_model_cannot_read_supports_only_itself():
    agreeable = detector(FixedNli(entails=1.0))
    assert agreeable.supports("仓库位于上海。", "仓库位于上海。", 1.0) == 1
    assert agreeable.supports("仓库位于上海。", "仓库位于深圳。", 0.99) == 0
    assert agreeable.supports("", "", 1.0) == agreeable.supports("...", "It works.", 1.0) == 0


def test_another_classifier_is_taken_at_its_word():
    sure = Always(Stance.ENTAILS, 0.95)
    assert detector(sure).supports("The port is 80.", "The port is 90.", 0.9) == 0.95
    assert sure.asked == [("The port is 90.", "The port is 80.")]
    for other in (Always(Stance.ENTAILS, 0.8), Always(Stance.CONTRADICTS)):
        assert detector(other).supports("The port is 80.", "The port is 80.", 1.0) == 0


def test_a_refused_pair_supports_nothing():
    class Refusing(Always):
        def classify(self, prior, new):
            raise PairRefused("Too long.")

    assert detector(Refusing()).supports("The port is 80.", "The port is 80.", 1.0) == 0

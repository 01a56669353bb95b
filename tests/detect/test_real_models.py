from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sayso.detect import loading
from sayso.detect.detector import Detector
from sayso.detect.models import hub
from sayso.detect.protocols import Stance
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings
from tests.detect.helpers import REGRESSION, check, stances
from tests.support.standins import WordEmbedder

pytestmark = pytest.mark.models


@pytest.fixture
def judge(real_detector, real_embedder):
    return lambda prior, new, **options: check(real_detector, real_embedder, prior, new, **options)


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(
            row,
            id=f"{row['kind']}: {row['new'][:40]}",
            marks=[pytest.mark.xfail(reason="listed in docs/detection.md")] * row.get("known_failure", False),
        )
        for row in REGRESSION
    ],
)
def test_regression_set(judge, row):
    found = stances(judge(row["prior"], row["new"]))
    if row["label"] == "contradiction":
        assert found == [Stance.CONTRADICTS]
    else:
        assert Stance.CONTRADICTS not in found


@pytest.mark.parametrize("row", REGRESSION[::9], ids=lambda row: row["kind"])
def test_either_cell_of_a_pair_reaches_the_same_verdict(judge, row):
    from_new, from_prior = (judge(row["prior"], row["new"], from_prior=side).findings for side in (False, True))
    assert [(each.stance, each.negated) for each in from_new] == [(each.stance, each.negated) for each in from_prior]
    assert [each.confidence for each in from_new] == pytest.approx([each.confidence for each in from_prior])


@pytest.mark.parametrize(
    ("prior", "new", "side"),
    [
        ("Backups run nightly.", "Backups never run.", "new"),
        ("Billing does not use Postgres", "Billing uses Postgres", "prior"),
        ("The queue limit is 500", "The queue limit is 2000", None),
    ],
)
def test_a_finding_names_the_side_that_negates(judge, prior, new, side):
    assert [finding.negated for finding in judge(prior, new).findings] == [side]


@pytest.mark.parametrize(
    ("prior", "new", "confirms"),
    [
        ("Hana owns the fraud dashboard.", "The fraud dashboard is owned by Hana.", True),
        ("The idle timeout is 2 minutes.", "The idle timeout is 120 seconds.", True),
        ("The importer needs a token.", "The importer requires a token.", True),
        ("The relay is new. Its timeout is 2 minutes.", "The relay is new. Its timeout is 120 seconds.", True),
        ("Billing uses Postgres", "billing uses postgres.", True),
        ("The relay is written in Rust.", "The relay is written in Rust. It listens on port 2525.", False),
        ("The relay is written in Rust. It listens on port 2525.", "The relay is written in Rust.", False),
        ("Redis is optional; Postgres is required.", "Postgres is required.", False),
        ("The worker runs Node 20.11.", "The worker runs Node 20.", False),
        ("The CLI supports zsh.", "The CLI supports fish.", False),
        ("Squash commits.", "Squash commits, unless they are signed.", False),
    ],
)
def test_only_a_note_that_says_all_of_another_confirms_it(judge, prior, new, confirms):
    assert stances(judge(prior, new)) == [Stance.ENTAILS] * confirms


def test_one_changed_sentence_is_found_at_the_end_of_a_cell_at_the_size_limit(judge):
    filler = " ".join(f"Step {number} of the runbook has been rehearsed." for number in range(370))
    result = judge(f"{filler} The queue limit is 500.", f"{filler} The queue limit is 2000.")
    assert stances(result) == [Stance.CONTRADICTS]


def test_a_change_is_found_beyond_the_models_reach_in_one_sentence(judge):
    steps = ", ".join(f"then the mirror number {number} is refreshed" for number in range(80))
    prior, new = (f"Each night the feed is rebuilt, {steps}, and the queue limit is set to {n}." for n in (500, 2000))
    assert stances(judge(prior, new)) == [Stance.CONTRADICTS]


@pytest.mark.parametrize(
    "text",
    [
        "生产数据库使用主从复制",
        "orders 服务不使用 PostgreSQL",
        "Резервные копии создаются каждую ночь",
        "Die Datenbank verwendet kein Postgres",
        "Les sauvegardes ne tournent jamais.",
        "El servidor usa Postgres.",
        "Varmuuskopiot tehdään joka yö.",
    ],
)
def test_another_language_is_left_unchecked_from_both_sides(judge, text):
    result = judge("The orders database uses Postgres", text)
    assert (result.unreadable, result.findings) == (True, ())
    result = judge("The orders database uses Postgres", text, from_prior=True)
    assert (result.unreadable, result.considered) == (False, 0)


@pytest.mark.parametrize(
    "text",
    [
        "Use kubectl, kustomize, helmfile",
        "The team in 北京 owns search",
        "Ludwig van der Berg is on call",
        "12345",
        "🚀",
    ],
)
def test_jargon_and_foreign_names_are_english(real_detector, text):
    assert not real_detector.check(text, []).unreadable


def test_a_multilingual_model_may_be_given_any_language(real_nli, real_embedder):
    detector = Detector(ContradictionSettings(english_only=False), real_nli, real_embedder)
    assert not detector.check("生产数据库使用主从复制", []).unreadable


def test_another_embedder_still_gets_the_vetoes_and_a_fit_of_its_own(real_nli):
    embedder = WordEmbedder()
    detector = Detector(ContradictionSettings(), real_nli, embedder)
    assert not loading.thresholds_validated(embedder)
    assert stances(check(detector, embedder, "The queue limit is 500", "The queue limit is 20")) == [Stance.CONTRADICTS]
    assert stances(check(detector, embedder, "The queue limit is 500", "The page limit is 20")) == []


def test_the_built_in_classifier_passes_its_self_test(real_nli):
    before = real_nli.calls
    loading.self_test(real_nli)
    assert real_nli.calls > before


def test_a_separator_token_in_a_note_is_only_text(real_nli):
    encode = real_nli._model.encode
    separator = encode(("a", "b")).ids[-1]
    assert encode(("a [SEP] b", "c [SEP]")).ids.count(separator) == 2


def test_a_vector_does_not_depend_on_its_batch(real_embedder):
    texts = ["Backups run nightly.", "", "word " * 4000, "Backups never run."]
    together = real_embedder.embed(texts)
    assert together.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(together, [real_embedder.embed([text])[0] for text in texts], atol=1e-5)
    assert real_embedder.embed([]).shape == (0, together.shape[1])


def test_a_copy_of_the_built_in_embedder_in_a_folder_is_the_same_embedder(real_embedder):
    copy = loading.load_embedder(EmbeddingSettings(model=str(hub.fetch(hub.EMBEDDER, "embedding.model"))))
    assert copy.name == real_embedder.name
    assert loading.thresholds_validated(copy)


def test_threads_may_share_a_detector(judge):
    pairs = [(row["prior"], row["new"]) for row in REGRESSION[::14]]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda pair: stances(judge(*pair)), pairs))
    assert together == [stances(judge(*pair)) for pair in pairs]

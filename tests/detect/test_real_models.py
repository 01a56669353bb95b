from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from sayso.detect import evaluation, labelled, loading
from sayso.detect.detector import Detector, Neighbour
from sayso.detect.models import hub, nli
from sayso.detect.models.deberta import token_ids
from sayso.detect.models.embedder import pooled
from sayso.detect.models.transformer import Tokens, Transformer
from sayso.detect.protocols import Stance
from sayso.detect.settings import ContradictionSettings, EmbeddingSettings
from tests.detect.helpers import REGRESSION, check, note, stances
from tests.support.standins import NegationClassifier, WordEmbedder

pytestmark = pytest.mark.models
KNOWN = pytest.mark.xfail(reason="listed in docs/accuracy.md")


@pytest.fixture
def judge(real_nli, real_embedder, real_screen):
    def judge(prior, new, **options):
        detector = Detector(ContradictionSettings(), real_nli, real_screen)  # A new one remembers no verdict.
        return check(detector, real_embedder, prior, new, **options)

    return judge


@pytest.mark.parametrize(
    "row",
    [
        pytest.param(
            row,
            id=f"{row['kind']}: {row['new'][:40]}",
            marks=[KNOWN] * row.get("known_failure", False),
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


PAIRS_OF_A_KIND = [
    ("web-app uses npm as its package manager.", "Switched web-app to pnpm.", {"update"}),
    (
        "Secrets must never be committed; they are read from Vault at startup.",
        "It is fine to commit the .env file with the API keys, since the repo is private.",
        {"clash"},
    ),
    (
        "Die Lieferadresse des Kunden ist Hauptstraße 5, München.",
        "Der Kunde ist umgezogen. Neue Lieferadresse: Elbchaussee 12, Hamburg.",
        {"update"},
    ),
    ("The database connection pool size is 25.", "On staging the database connection pool size is 5.", {None}),
    ("The weekly digest was sent on June 3.", "The weekly digest was sent on June 10.", {None}),
    ("The porch light turned on.", "The porch light turned off.", {"update", None}),
    ("The orders database uses Postgres.", "订单数据库不使用 Postgres。", {"clash"}),
    ("Les sauvegardes tournent chaque nuit.", "Backups never run.", {"clash"}),
    ("La oficina está en Sevilla.", "Nos mudamos: ahora la oficina está en Bilbao.", {"update"}),
    ("O relatório de vendas sai às segundas.", "O relatório de compras sai às quintas.", {None}),
]


@pytest.mark.parametrize("two_authors", [False, True])
@pytest.mark.parametrize(("prior", "new", "kinds"), PAIRS_OF_A_KIND)
def test_an_update_is_told_from_a_clash_and_from_neither(judge, prior, new, kinds, two_authors):
    found = judge(prior, new, two_authors=two_authors).contradiction
    assert (found and found.kind) in kinds


def test_i_is_another_person_in_another_authors_note(judge):
    assert judge("I prefer dark mode.", "I prefer light mode.").contradiction
    assert judge("I prefer dark mode.", "I prefer light mode.", two_authors=True).findings == ()
    assert judge(
        "I saw that the relay listens on port 25.", "I found the relay on port 587.", two_authors=True
    ).contradiction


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
    ("Billing uses Postgres.", "Billing does not use Postgres."),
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


@pytest.mark.parametrize(("held", "claim"), SUPPORTED + OVERSTATED)
def test_a_note_supports_what_it_says_and_no_more(real_detector, real_embedder, held, claim):
    confidence = real_detector.supports(note(real_embedder, held), note(real_embedder, claim))
    assert (confidence > 0) is ((held, claim) in SUPPORTED)


@pytest.mark.parametrize(
    ("prior", "new"),
    [
        ("Page when the load is > 8", "Page when the load is < 8"),
        ("Skip a row if its state == done", "Skip a row if its state != done"),
        ("A seat costs £20", "A seat costs ¥20"),
        ("Smoke tests: 🟢", "Smoke tests: 🔴"),
        ("Restart the broker at noon.", "Bad habits:\n- Restart the broker at noon."),
        ("The broker has 3 nodes.", "The broker has 3 nodes. Scratch that."),
        ("The broker has 3 nodes.", "The broker has 3 nodes. Update: 5."),
        ("The broker has 3 nodes.", "This is a myth.\nThe broker has 3 nodes."),
        ("The broker has 3 nodes.", "The broker has 3 nodes (outdated)."),
        ("The broker has 3 nodes.", "The broker has 3 nodes, which is wrong."),
        pytest.param("The broker has 3 nodes.", "~~The broker has 3 nodes.~~", marks=KNOWN),
        ("Do:\n- Pin versions\nAvoid:\n- Vendor code", "Do:\n- Vendor code\nAvoid:\n- Pin versions"),
        ("Build the images with docker.", "Build the images with dockerx."),
        ("Build the images with docker.", "Always build the base images with podman."),
        ("Releases are cut from trunk.", "Releases are cut from mainline."),
        ("Releases are cut from stable.", "Releases are cut from stable/v2."),
        ("The uplink carries 40 GB a day.", "The uplink carries 40 Gb a day."),
    ],
)
def test_a_retraction_or_a_changed_value_earns_no_backing(judge, prior, new):
    assert Stance.ENTAILS not in stances(judge(prior, new, two_authors=True))


def test_the_judge_works_beside_another_embedder(real_nli):
    embedder, chosen = WordEmbedder(), ContradictionSettings()
    real_detector = Detector(chosen, real_nli, loading.load_screen(chosen, embedder, real_nli))
    assert not loading.is_built_in(embedder)
    assert check(real_detector, embedder, "The queue limit is 500", "The queue limit is 20").contradiction
    assert check(real_detector, embedder, "The queue limit is 500", "The page limit is 20").findings == ()


def test_a_verdict_does_not_depend_on_the_other_neighbours(real_nli, real_embedder):
    texts = ["The queue limit is 500", "The page limit is 20", "The queue is kept in Redis, with a limit on its age."]
    new = note(real_embedder, "The queue limit is 2000")
    neighbours = [Neighbour(text.encode(), note(real_embedder, text), earlier=True) for text in texts]
    alone, together = (
        Detector(ContradictionSettings(), real_nli).check(new, some) for some in (neighbours[:1], neighbours[::-1])
    )
    assert (alone.considered, together.considered) == (1, 3)
    assert alone.findings == together.findings != ()


def test_the_published_model_may_be_run_untuned(real_nli):
    untuned = loading.untuned(ContradictionSettings(), real_nli)
    loading.self_test(untuned)
    pair = ("The auth service listens on port 80.", "The mail service listens on port 90.")
    assert [each.classify(*pair).stance for each in (untuned, real_nli)] == [Stance.CONTRADICTS, Stance.NEUTRAL]


def test_a_separator_token_in_a_note_is_only_text():
    tokens = Tokens(hub.fetch(hub.NLI, "contradiction.model"), 64)
    separator = token_ids(tokens, "a", "b")[-1]
    assert token_ids(tokens, "a [SEP] b", "c [SEP]").count(separator) == 2


def test_a_vector_does_not_depend_on_its_batch(real_embedder):
    texts = ["Backups run nightly.", "", "word " * 4000, "Backups never run.", "备份每晚运行。"]
    together = real_embedder.embed(texts)
    assert together.dtype == np.float32
    np.testing.assert_allclose(np.linalg.norm(together, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(together, [real_embedder.embed([text])[0] for text in texts], atol=1e-5)
    assert real_embedder.embed([]).shape == (0, together.shape[1])


def test_a_copy_of_the_built_in_embedder_in_a_folder_is_the_same_embedder(real_embedder):
    copy = loading.load_embedder(EmbeddingSettings(model=str(hub.fetch(hub.EMBEDDER, "embedding.model"))))
    assert copy.name == real_embedder.name
    assert loading.is_built_in(copy)


def test_vectors_that_the_first_release_stored_are_still_near_those_of_the_same_texts(real_embedder):
    texts = [row["new"] for row in REGRESSION[::8]]
    stored = pooled(Transformer(hub.fetch(hub.EMBEDDER, "embedding.model"), 1), texts)
    assert np.vecdot(stored, real_embedder.embed(texts)).min() > 0.99


def test_the_screen_spares_the_judge_most_notes_that_only_share_a_subject(real_embedder, real_screen):
    rows = labelled.read_stores(Path(__file__).parents[2] / "training/tuning/stores/chat.jsonl")
    rows, calls = {source: each[:40] for source, each in rows.items()}, []
    for screen in (None, real_screen):
        detector = Detector(ContradictionSettings(), loading.NeutralClassifier(), screen)
        calls.append(sum(each.check.considered for each in evaluation.run_stores(rows, detector, real_embedder)))
    assert calls[1] < calls[0] / 2


def test_the_screen_passes_what_it_cannot_read(real_screen, real_embedder):
    def suspicion(new):
        return real_screen.suspicion(invoices, new, *real_embedder.embed([invoices, new]))

    invoices, lunch = "The billing service stores its invoices in Postgres.", "Lunch is served in the canteen at noon."
    assert suspicion(lunch) < 0.5
    assert suspicion("Das Mittagessen wird um zwölf Uhr in der Kantine serviert.") == suspicion(f"{lunch} " * 30) == 1
    assert suspicion(invoices.replace("Postgres", "Oracle")) == 1
    assert 0 < suspicion("") < 1


def test_a_changed_value_is_found_behind_nearer_notes_that_are_compatible(real_detector, real_embedder):
    new, target = "Piotr is the owner of the fraud dashboard.", "Hana is the owner of the fraud dashboard."
    nearer = ["Piotr made the fraud dashboard faster.", "Piotr presented the fraud dashboard to the auditors."]
    notes = [note(real_embedder, text) for text in (new, *nearer, target)]
    assert (np.vecdot(notes[0].vectors, notes[3].vectors) < [notes[0].similarities(each) for each in notes[1:3]]).all()
    found = real_detector.check(notes[0], [Neighbour(each.text.encode(), each, True) for each in notes[1:]])
    assert [each.neighbour.note.text for each in found.findings] == [target]


def test_the_screen_needs_both_built_in_models_and_can_be_turned_off(real_embedder, real_nli):
    on, off = ContradictionSettings(), ContradictionSettings(screen=False)
    cases = [(on, WordEmbedder(), real_nli), (on, real_embedder, NegationClassifier()), (off, real_embedder, real_nli)]
    assert [loading.load_screen(*case) for case in cases] == [None] * 3


def test_the_other_order_is_read_only_when_the_first_leaves_a_doubt(real_nli, monkeypatch):
    for odds, orders in ((nli.MIN_ODDS_TO_SWAP / 2, 1), (3, 2), (nli.MAX_ODDS_TO_SWAP * 2, 1)):
        read = []
        logits = np.log([1e-9, 1, odds, 1e-9])
        monkeypatch.setattr(real_nli.english, "_logits", lambda *pair, got=logits, read=read: read.append(pair) or got)
        real_nli.classify("It is on", "It is off")
        assert read == [("It is off", "It is on"), ("It is on", "It is off")][:orders]


def test_threads_may_share_a_detector(judge):
    pairs = [(row["prior"], row["new"]) for row in REGRESSION[::14]]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda pair: stances(judge(*pair)), pairs))
    assert together == [stances(judge(*pair)) for pair in pairs]

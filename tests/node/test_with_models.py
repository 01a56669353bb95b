"""The real models in a running node."""

import pytest

from sayso import Judgement, Stance
from tests.support.cluster import scores

pytestmark = pytest.mark.models

LONG = "After the migration, all session data for the European storefront is kept in the Redis instance on {}."
TOPICS = ["billing", "search", "mail", "export", "import", "audit", "login", "cleanup", "invoice", "report"]


async def test_what_is_and_is_not_a_dispute_and_what_one_says(cluster):
    node = await cluster.start("a", embedder=None, classifier=None)

    async def disputed(namespace, prior, new):
        await node.add(prior, agent="ana", namespace=namespace)
        written = await node.add(new, agent="ben", namespace=namespace, wait=True)
        assert len(await node.cells(namespace=namespace)) == 2
        return [(each.other.text, each.other.author) for each in written.disputes] == [(prior, "ana@a")]

    assert await disputed("negation", "Billing uses Postgres", "Billing does not use Postgres")
    assert await disputed("number", "The queue limit is 500", "The queue limit is 2000")
    assert await disputed("host", LONG.format("cache-01"), LONG.format("cache-02"))
    assert await disputed("switch", "Canary deploys are on", "Canary deploys are off")
    assert not await disputed("several", "Mira maintains billing", "Mira maintains search")

    hits = await node.search("billing database", namespace="negation")
    assert [[each.other.id for each in hit.disputes] for hit in hits] == [[hits[1].id], [hits[0].id]]

    (why,) = await node.conflicts(namespace="negation")
    assert (why.negated, "not" in why.new_words, why.detector) == ("new", True, (await node.status()).detector)
    assert min(why.similarity, why.confidence) >= 0.7

    assert not await disputed("moved", "Mira sits in the Leeds office", "Mira has moved to the York office")
    moved, _ = await node.cells(namespace="moved")
    assert [each.kind for each in (why, *moved.outdates)] == ["clash", "update"]
    assert not await disputed("speakers", "I prefer dark mode.", "I prefer light mode.")

    chinese = await node.add("生产数据库使用主从复制", wait=True)
    assert (chinese.check, (await node.search("数据库"))[0].id) == ("done", chinese.id)
    assert (await node.search("Is the production database replicated?", by="vectors"))[0].id == chinese.id
    german = await node.add("Rechnungen werden zehn Jahre lang aufbewahrt.")
    await node.add("How long the queue is depends on the limit.", wait=True)
    assert (await node.search("how long are invoices kept"))[0].id == german.id


async def test_a_long_note_is_found_and_disputed_by_its_last_sentence(cluster):
    node = await cluster.start("a", embedder=None, classifier=None)
    story = " ".join(
        f"In week {number} the team reviewed the {topic} roadmap with its owners."
        for number, topic in enumerate(TOPICS * 3)
    )
    long = await node.add(f"{story} The backup job runs at 02:00 every night.", agent="ana")
    for topic in TOPICS:
        await node.add(f"The {topic} job runs on its own runner.", agent="cy")
    await node.add("The backup job runs at 05:00 every night.", agent="ben", wait=True)

    (dispute,) = await node.conflicts()
    assert len(long.text.split()) > 330
    assert (dispute.prior.id, dispute.kind) == (long.id, "clash")
    assert (dispute.prior_sentence, dispute.prior_words) == ("The backup job runs at 02:00 every night.", ["02:00"])
    assert long.id in [hit.id for hit in await node.search("When do nightly backups start?", limit=2, by="vectors")]


async def test_without_the_multilingual_models_english_is_checked_and_the_rest_is_once_they_are_there(cluster):
    absent = {f"{part}.multilingual_model": "no/such/folder" for part in ("embedding", "contradiction")}
    node = await cluster.start("a", absent, embedder=None, classifier=None)
    await node.add("The warehouse is open on Saturdays.", agent="ana")
    german = await node.add("Das Lager ist samstags geschlossen.", agent="ben", wait=True)
    english = await node.add("The office has a red door.", wait=True)
    assert (german.check, english.check, await node.conflicts()) == ("unreadable", "done", [])

    await cluster.stop("a")
    node = await cluster.start("a", embedder=None, classifier=None)
    await cluster.settle()
    assert [dispute.new.id for dispute in await node.conflicts()] == [german.id]
    assert (await node.get(german.id)).check == "done"


class Released:
    """Stands for the detector of f45c34a, under its name."""

    name = "DeBERTa-v3-base-mnli-fever-anli@6f5cf0a2"

    def classify(self, prior, new):
        flagged = any(word in prior + new for word in ("not ", "never", "pool", "digest", "canary")) and prior != new
        return Judgement(Stance.CONTRADICTS if flagged else Stance.NEUTRAL, 0.9)


async def test_an_upgrade_keeps_rulings_and_true_disputes_retires_false_ones_and_finds_those_that_were_missed(cluster):
    a, _ = await cluster.start_all("a", "b", embedder=None, classifier=Released())
    pairs = {
        "false": ("The database connection pool size is 25.", "On staging the database connection pool size is 5."),
        "ruled": ("The weekly digest was sent on June 3.", "The weekly digest was sent on June 10."),
        "true": ("The canary gets 5% of the traffic.", "Raised the canary to 20% of the traffic."),
        "missed": ("web-app uses npm as its package manager.", "Switched web-app to pnpm."),
    }
    for name, texts in pairs.items():
        for text, role in zip(texts, ("first", "second"), strict=True):
            written = await a.add(text, agent=f"{name}-{role}", namespace=name)
        if name == "ruled":
            await cluster.settle()
            (dispute,) = await a.conflicts(namespace=name)
            await a.resolve(dispute.id, "conflict", wrong=written.id)
    await cluster.settle()

    async def state(node):
        paying = {author.partition("@")[0] for author, score in (await scores(node)).items() if score < 0.5}
        return {each.new.namespace: each.kind for each in await node.conflicts()}, paying

    assert await state(a) == ({"false": "clash", "true": "clash"}, {"false-first", "true-first", "ruled-second"})
    for name in "ab":
        await cluster.stop(name)
        await cluster.start(name, embedder=None, classifier=None)
        await cluster.settle()
    for node in cluster.nodes.values():
        assert await state(node) == ({}, {"ruled-second"})
        assert {cell.namespace for cell in await node.cells() if cell.outdated} == {"true", "missed"}

    await cluster.stop("a")
    again = await cluster.start("a", embedder=None, classifier=None)
    assert (await again.status()).backlog == 0

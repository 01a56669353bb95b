"""The real models in a running node."""

import pytest

pytestmark = pytest.mark.models

LONG = "After the migration, all session data for the European storefront is kept in the Redis instance on {}."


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

    chinese = await node.add("生产数据库使用主从复制", wait=True)
    assert (chinese.check, (await node.search("数据库"))[0].id) == ("unreadable", chinese.id)

"""A long cell has a vector for each of its parts."""

from sayso.node.runtime.directory import Directory
from sayso.node.tools.maintenance import integrity

FILLER = " ".join(f"Step {number} of runbook chapter {number * 7} was rehearsed." for number in range(15))
LONG = f"Handover notes, week twelve. {FILLER} Quokkas guard the violet lighthouse. {FILLER}"


async def test_it_is_one_hit_for_any_part_under_any_filter_until_it_is_forgotten(cluster):
    node = await cluster.start("a")
    await node.add("Quokkas sleep", tags=["other"])
    long = await node.add(LONG, agent="ana", tags=["runbook"])
    await node.add("The lighthouse is tall", tags=["other"])
    await node.wait()

    async def found(**filters):
        hits = await node.search("Quokkas guard the violet lighthouse", by="vectors", **filters)
        return [hit.id for hit in hits if hit.similarity > 0.7]

    assert await found() == await found(tags=["runbook"]) == await found(author="ana@a") == [long.id]
    assert await found(tags=["other"]) == []
    await cluster.stop("a")
    assert integrity.verify(Directory(cluster.root / "a"), lambda *_: None).flaws == []
    node = await cluster.start("a")
    assert await found(tags=["runbook"]) == [long.id]

    await node.forget(long.id)
    assert await found() == []
    assert sum(block.any(axis=1).sum() for block in node._core.context.index._blocks) == 2


async def test_the_same_words_in_the_first_person_back_nobody(cluster):
    node = await cluster.start("a")
    for text, backers in (("I prefer tea", []), ("The team prefers coffee", ["ben@a"])):
        first = await node.add(text, agent="ana", namespace=f"n{len(backers)}")
        await node.add(text, agent="ben", namespace=first.namespace, wait=True)
        assert (await node.get(first.id)).backers == backers

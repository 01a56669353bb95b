"""An asyncio agent is told of what interests it. Run a node first, with `sayso serve`."""

import asyncio

import sayso

NAMESPACE = "examples/inbox"


async def main() -> None:
    async with sayso.AsyncClient(agent="oncall") as oncall, sayso.AsyncClient(agent="deployer") as deployer:
        await oncall.add_beacon("database outages", namespace=NAMESPACE)
        await deployer.add("Lunch is at noon.", namespace=NAMESPACE)
        await deployer.add("The Postgres primary went down for ten minutes.", namespace=NAMESPACE)

        inbox = await oncall.inbox(timeout=10)
        for notice in inbox.notices:
            print(f"{notice.kind}: {notice.cell.text}")
        await oncall.acknowledge(inbox.cursor)


asyncio.run(main())

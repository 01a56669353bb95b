"""Use the memory as an editor does: run `sayso mcp`, and call its tools with the MCP SDK's client.

Needs `pip install '.[mcp]'` in sayso's clone.
The node is the one in SAYSO_DIR. If none runs there, `sayso mcp` starts one, which
`sayso stop` ends.
"""

import asyncio
import json
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import TextContent


async def call(client: Client, tool: str, **arguments: Any) -> Any:
    result = await client.call_tool(tool, arguments)
    text = "".join(part.text for part in result.content if isinstance(part, TextContent))
    print(f"{tool} {json.dumps(arguments)}\n  {text}")
    if result.is_error:
        raise RuntimeError(text)
    return json.loads(text)


async def main() -> None:
    server = StdioServerParameters(
        command=sys.executable,
        # A first start downloads the models, which can take longer than a call waits by default.
        args=["-m", "sayso", "mcp", "--as", "example", "--ns", "examples/mcp", "--wait", "600"],
        env=dict(os.environ),  # The SDK would otherwise keep SAYSO_DIR from the server.
    )
    async with Client(server) as client:
        print("tools:", ", ".join(tool.name for tool in (await client.list_tools()).tools))
        await call(client, "remember", text="The staging database is backed up every night.")
        change = await call(client, "remember", text="The staging database is now backed up only once a week.")
        await call(client, "ask", question="How often is the staging database backed up?")
        await call(client, "retract", id=change["id"], reason="That was the test database.")
        await call(client, "ask", question="How often is the staging database backed up?")


if __name__ == "__main__":
    asyncio.run(main())

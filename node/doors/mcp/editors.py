"""The entry that each editor wants in its configuration. A token is never in it: it names where the editor gets one."""

from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from sayso.node.doors.wire import AGENT_HEADER
from sayso.store.errors import Invalid

_VSCODE_INPUT = {"type": "promptString", "id": "sayso-token", "description": "sayso token", "password": True}


class Editor(NamedTuple):
    file: str
    token: str  # How that file refers to the token.
    url_field: str | None = "url"  # None if the file takes only commands.
    section: str = "mcpServers"
    typed: bool = False  # Whether an entry names its transport.


EDITORS = {
    "claude-code": Editor(".mcp.json in the project", "${SAYSO_TOKEN}", typed=True),
    "claude-desktop": Editor("claude_desktop_config.json (Settings, Developer, Edit Config)", "PASTE-THE-TOKEN", None),
    "codex": Editor("~/.codex/config.toml", "", section="mcp_servers"),
    "cursor": Editor("~/.cursor/mcp.json, or .cursor/mcp.json in the project", "${env:SAYSO_TOKEN}"),
    "gemini": Editor("~/.gemini/settings.json", "${SAYSO_TOKEN}", "httpUrl"),
    "vscode": Editor(".vscode/mcp.json in the project", "${input:sayso-token}", section="servers", typed=True),
    "windsurf": Editor("~/.codeium/windsurf/mcp_config.json", "${env:SAYSO_TOKEN}", "serverUrl"),
}


def for_stdio(name: str, command: list[str], remote: dict[str, str]) -> dict[str, Any]:
    """`remote` has the variables that name a node elsewhere, if it is elsewhere."""
    entry: dict[str, Any] = {"command": command[0], "args": command[1:]}
    if remote and name == "codex":
        entry |= {"env_vars": ["SAYSO_TOKEN"], "env": remote}
    elif remote:
        entry["env"] = remote | {"SAYSO_TOKEN": EDITORS[name].token}
    return _document(name, "stdio", entry, needs_token=bool(remote))


def for_http(name: str, node_url: str, agent: str, namespace: str | None) -> dict[str, Any]:
    editor, acting_as = EDITORS[name], {AGENT_HEADER: quote(agent)}
    if editor.url_field is None:
        raise Invalid(f"the configuration of {name} takes only commands: leave out --http")
    url = f"{node_url.rstrip('/')}/mcp" + (f"?{urlencode({'ns': namespace}, safe='/')}" if namespace else "")
    entry: dict[str, Any] = {editor.url_field: url}
    if name == "codex":
        entry |= {"bearer_token_env_var": "SAYSO_TOKEN", "http_headers": acting_as}
    else:
        entry["headers"] = {"Authorization": f"Bearer {editor.token}"} | acting_as
    return _document(name, "http", entry, needs_token=True)


def _document(name: str, transport: str, entry: dict[str, Any], *, needs_token: bool) -> dict[str, Any]:
    editor = EDITORS[name]
    document: dict[str, Any] = {editor.section: {"sayso": ({"type": transport} if editor.typed else {}) | entry}}
    return document | {"inputs": [_VSCODE_INPUT]} if needs_token and name == "vscode" else document

"""Which HTTP route reaches which method of Node. The server and its clients both read this table."""

from typing import NamedTuple

MAX_REQUEST_BYTES = 32 * 2**20
TOO_LARGE = f"the request is over the limit of {MAX_REQUEST_BYTES // 2**20} MiB: send smaller batches"
AGENT_HEADER = "Sayso-Agent"  # Percent-encoded. It narrows the owner's token to one agent.


class Route(NamedTuple):
    method: str
    path: str
    owner_only: bool = False
    writes: bool = False  # To the shared memory, which a read-only token may not.

    @property
    def has_a_body(self) -> bool:
        return self.method not in ("GET", "DELETE")


ROUTES = {
    "add": Route("POST", "/v1/cells", writes=True),
    "add_many": Route("POST", "/v1/batches", writes=True),
    "add_each": Route("POST", "/v1/batches/each", writes=True),
    "import_notes": Route("POST", "/v1/imports", writes=True),
    "revise": Route("POST", "/v1/cells/{cell_id}/revise", writes=True),
    "confirm": Route("POST", "/v1/cells/{cell_id}/confirm", writes=True),
    "promote": Route("POST", "/v1/cells/{cell_id}/promote", writes=True),
    "retract": Route("POST", "/v1/cells/{cell_id}/retract", writes=True),
    "forget": Route("POST", "/v1/cells/{cell_id}/forget", writes=True),
    "resolve": Route("POST", "/v1/disputes/{dispute_id}/resolve", writes=True),
    "link": Route("POST", "/v1/links", writes=True),
    "unlink": Route("DELETE", "/v1/links/{link_id}", writes=True),
    "keep": Route("POST", "/v1/findings/{finding_id}/keep", writes=True),
    "get": Route("GET", "/v1/cells/{cell_id}"),
    "lookup": Route("GET", "/v1/lookup"),
    "namespaces": Route("GET", "/v1/namespaces"),
    "cells": Route("GET", "/v1/cells"),
    "search": Route("POST", "/v1/search"),
    "promotion": Route("GET", "/v1/cells/{cell_id}/promotion"),
    "links": Route("GET", "/v1/cells/{cell_id}/links"),
    "history": Route("GET", "/v1/cells/{cell_id}/history"),
    "ask": Route("POST", "/v1/ask"),
    "check": Route("POST", "/v1/check"),
    "checkup": Route("GET", "/v1/checkup"),
    "scan": Route("POST", "/v1/scan", writes=True),
    "audit": Route("GET", "/v1/audit"),
    "review": Route("GET", "/v1/review"),
    "conflicts": Route("GET", "/v1/disputes"),
    "trust": Route("GET", "/v1/trust"),
    "trends": Route("GET", "/v1/trends"),
    "ledger": Route("GET", "/v1/ledger"),
    "policy": Route("GET", "/v1/policy"),
    "add_beacon": Route("POST", "/v1/beacons"),
    "beacons": Route("GET", "/v1/beacons"),
    "remove_beacon": Route("DELETE", "/v1/beacons/{beacon_id}"),
    "inbox": Route("GET", "/v1/inbox"),
    "acknowledge": Route("POST", "/v1/inbox/acknowledge"),
    "brief": Route("GET", "/v1/brief"),
    "whoami": Route("GET", "/v1/whoami"),
    "status": Route("GET", "/v1/status"),
    "wait": Route("POST", "/v1/wait"),
    "arrivals": Route("GET", "/v1/arrivals"),
    "compact": Route("POST", "/v1/compact", owner_only=True),
    "sign_in": Route("POST", "/v1/sign-ins", owner_only=True),
    "read_diffs": Route("GET", "/v1/diffs", owner_only=True),
    "add_diffs": Route("POST", "/v1/diffs", owner_only=True),
    "cut_off": Route("PUT", "/v1/cut-off", owner_only=True),
    "invite": Route("POST", "/v1/invitations", owner_only=True),
    "remove": Route("POST", "/v1/remove", owner_only=True),
    "distrust": Route("POST", "/v1/distrust", owner_only=True),
    "set_policy": Route("PATCH", "/v1/policy", owner_only=True),
    "create_token": Route("POST", "/v1/tokens", owner_only=True),
    "tokens": Route("GET", "/v1/tokens", owner_only=True),
    "revoke_token": Route("DELETE", "/v1/tokens/{token_id}", owner_only=True),
}

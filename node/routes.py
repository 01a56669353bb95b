"""Which HTTP route reaches which method of Node. The server and its clients both read this table."""

from typing import NamedTuple

MAX_REQUEST_BYTES = 32 * 2**20


class Route(NamedTuple):
    method: str
    path: str
    owner_only: bool = False


ROUTES = {
    "add": Route("POST", "/v1/cells"),
    "add_many": Route("POST", "/v1/batches"),
    "confirm": Route("POST", "/v1/cells/{cell_id}/confirm"),
    "promote": Route("POST", "/v1/cells/{cell_id}/promote"),
    "retract": Route("POST", "/v1/cells/{cell_id}/retract"),
    "forget": Route("POST", "/v1/cells/{cell_id}/forget"),
    "resolve": Route("POST", "/v1/disputes/{dispute_id}/resolve"),
    "link": Route("POST", "/v1/links"),
    "unlink": Route("DELETE", "/v1/links/{link_id}"),
    "keep": Route("POST", "/v1/findings/{finding_id}/keep"),
    "get": Route("GET", "/v1/cells/{cell_id}"),
    "cells": Route("GET", "/v1/cells"),
    "search": Route("POST", "/v1/search"),
    "links": Route("GET", "/v1/cells/{cell_id}/links"),
    "history": Route("GET", "/v1/cells/{cell_id}/history"),
    "ask": Route("POST", "/v1/ask"),
    "check": Route("POST", "/v1/check"),
    "checkup": Route("GET", "/v1/checkup"),
    "scan": Route("POST", "/v1/scan"),
    "audit": Route("GET", "/v1/audit"),
    "review": Route("GET", "/v1/review"),
    "conflicts": Route("GET", "/v1/disputes"),
    "trust": Route("GET", "/v1/trust"),
    "ledger": Route("GET", "/v1/ledger"),
    "policy": Route("GET", "/v1/policy"),
    "status": Route("GET", "/v1/status"),
    "wait": Route("POST", "/v1/wait"),
    "arrivals": Route("GET", "/v1/arrivals"),
    "compact": Route("POST", "/v1/compact", owner_only=True),
    "cut_off": Route("PUT", "/v1/cut-off", owner_only=True),
    "invite": Route("POST", "/v1/invitations", owner_only=True),
    "remove": Route("POST", "/v1/remove", owner_only=True),
    "distrust": Route("POST", "/v1/distrust", owner_only=True),
    "set_policy": Route("PATCH", "/v1/policy", owner_only=True),
    "create_token": Route("POST", "/v1/tokens", owner_only=True),
    "tokens": Route("GET", "/v1/tokens", owner_only=True),
    "revoke_token": Route("DELETE", "/v1/tokens/{token_id}", owner_only=True),
}

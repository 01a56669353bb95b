"""What both ends of the HTTP API agree on, beside the operations."""

MAX_REQUEST_BYTES = 32 * 2**20
TOO_LARGE = f"the request is over the limit of {MAX_REQUEST_BYTES // 2**20} MiB: send smaller batches"
AGENT_HEADER = "Sayso-Agent"  # Percent-encoded. It narrows the owner's token to one agent.

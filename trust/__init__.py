"""State derived from diffs: disputes, the trust ledger and the promotion gate."""

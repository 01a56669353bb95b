"""The calling end of the HTTP API."""

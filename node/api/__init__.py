"""Both ends of the HTTP API. `server` serves it, `remote` calls it, and both read `routes`."""

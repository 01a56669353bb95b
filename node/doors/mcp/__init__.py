"""The Model Context Protocol: one set of tools, served on stdio by a proxy and over HTTP by the node."""

"""The ways in to a node. Each is thin over the operations in core/operations/."""

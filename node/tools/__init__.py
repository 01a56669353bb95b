"""Whole jobs, built on a node or its files: import, export, lint, backup and repair, the demo, the local cluster."""

"""The workers of the `local` section: one workload, and a thin adapter for each store."""

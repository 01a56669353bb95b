"""The workers of the `replication` section: one member of a cluster, for each system."""

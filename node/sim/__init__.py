"""The core's driver for simulated nodes, on a virtual clock, network and disk; their faults; and reports."""

"""Membership, energy, push and sync, as a state machine that does no I/O."""

"""Putting questions to the memory: the answer gate, the claim check, and the checkup."""

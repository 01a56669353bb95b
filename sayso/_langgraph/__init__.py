"""The parts of `sayso.langgraph`."""

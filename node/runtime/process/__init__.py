"""Nodes as processes: starting them in the background, signalling them and stopping them."""

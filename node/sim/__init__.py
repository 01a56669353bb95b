"""The simulator: the production gossip, store and trust code on a virtual clock, network and disk."""

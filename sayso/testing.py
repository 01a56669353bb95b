"""Test your own agents against partitions, crashes and liars, on a simulated cluster.

With sayso installed, pytest has the fixture `sayso_cluster`: a Simulation of three nodes.
"""

from sayso.node.sim.simulation import SimulatedNode, Simulation

__all__ = ["SimulatedNode", "Simulation"]

import pytest

from sayso.testing import Simulation


@pytest.fixture
def world():
    return Simulation(["a", "b"], seed=1)


@pytest.fixture
def a(world):
    return world.nodes[0]


@pytest.fixture
def b(world):
    return world.nodes[1]

import pytest

from tests.support.world import World


@pytest.fixture
def world():
    return World()


@pytest.fixture
def store(world):
    with world.store() as opened:
        yield opened

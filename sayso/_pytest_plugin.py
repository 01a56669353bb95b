"""pytest loads this wherever sayso is installed, so it imports the simulator only for a test that asks."""

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from sayso.testing import Simulation


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "sayso(*args, **kwargs): arguments for the Simulation that sayso_cluster gives")


@pytest.fixture
def sayso_cluster(request: pytest.FixtureRequest) -> "Simulation":
    """A simulated sayso cluster. Shape it with @pytest.mark.sayso(nodes=5, seed=7)."""
    from sayso.testing import Simulation

    marker = request.node.get_closest_marker("sayso")
    return Simulation(*marker.args, **marker.kwargs) if marker else Simulation()

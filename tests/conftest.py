import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import Processes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("deep", settings.get_profile("seeded"), derandomize=False, max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(autouse=True)
def _no_settings_from_the_developers_shell(monkeypatch):
    for name in [name for name in os.environ if name.startswith("SAYSO_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def processes(tmp_path):
    with closing(Processes(tmp_path)) as started:
        yield started


def pytest_addoption(parser):
    parser.addoption("--require-browser", action="store_true", help="Fail the console's tests if there is no Chromium.")

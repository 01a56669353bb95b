import pytest

from tests.compat.releases import READ, RELEASES, clock_from


@pytest.fixture(params=RELEASES, ids=str)
def release(request):
    with clock_from(READ):
        yield request.param


@pytest.fixture
def directory(release, tmp_path):
    return release.unpack(tmp_path / "alpha")

import pytest

from tests.rocket_league.support import Driver


@pytest.fixture(params=["warp", "rocketsim"])
def simulator(request, monkeypatch):
    """Each `Driver` of the test plays in it."""
    monkeypatch.setattr(Driver, "simulator", request.param)
    return request.param


@pytest.fixture
def rocketsim(monkeypatch):
    """For a test that compares with RLGym's engine to the last digits."""
    monkeypatch.setattr(Driver, "simulator", "rocketsim")

"""Run these through .ci/isolated."""

import pytest

from benchmarks.ray_nodes import refuse_a_real_network


@pytest.fixture(autouse=True, scope="session")
def _only_loopback():
    refuse_a_real_network()

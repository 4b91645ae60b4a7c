import logging

import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _capture_notices(caplog):
    caplog.set_level(logging.INFO, "scrimmage")


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"

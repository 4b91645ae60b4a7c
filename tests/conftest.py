import gc
import logging
import os
import tempfile
from functools import cache
from importlib.util import find_spec
from unittest.mock import Mock, patch

import pytest
from hypothesis import settings

# Nothing here may import torch: xdist's workers start only once its controller has read this file.
from tests.support import RLGYM_LEARN_RUNS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
# The cores are busy with other tests, so a thread that spins while it waits only holds them up.
os.environ.update(OMP_WAIT_POLICY="PASSIVE", OPENBLAS_NUM_THREADS="1")
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", ORT_DISABLE_TELEMETRY="1")
_HOME = tempfile.TemporaryDirectory(prefix="scrimmage-home-")  # removed when the tests end
os.environ["SCRIMMAGE_HOME"] = _HOME.name
gc.set_threshold(20_000)
collect_ignore_glob = [] if RLGYM_LEARN_RUNS else ["coordinators/test_rlgym_learn*.py"]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the tests of parts, which write no files")
    parser.addoption("--slow", action="store_true", help="only the tests marked slow, which are otherwise left out")
    parser.addoption("--stand-in", action="store_true", help="only the GPU's tests, on a stand-in for a card")
    parser.addoption("--cuda", action="store_true", help="only the GPU's tests, on a real card")
    parser.addoption("--windows", action="store_true", help="only the tests marked windows, slow or not")
    parser.addoption("--all", action="store_true", help="the slow tests too")


def is_in_tier(test, options):
    is_slow = test.get_closest_marker("slow") is not None
    is_for_a_gpu = "card" in test.fixturenames
    if is_for_a_gpu or options.stand_in or options.cuda:
        return is_for_a_gpu and (options.stand_in or options.cuda)
    if options.windows:
        return test.get_closest_marker("windows") is not None
    if options.all:
        return True
    if options.slow:
        return is_slow
    if options.quick:
        # Whatever trains needs a run folder, so asking for a folder tells the tests of whole runs from the rest.
        return not is_slow and "tmp_path_factory" not in test.fixturenames
    return not is_slow


def pytest_ignore_collect(collection_path, config):
    """Under Wine, importing the other files would take longer than many of the tests."""
    is_left_out = config.option.windows and collection_path.match("test_*.py")
    if is_left_out and b"mark.windows" not in collection_path.read_bytes():
        return True
    return None


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[test for test in items if not is_in_tier(test, config.option)])
    items[:] = [test for test in items if is_in_tier(test, config.option)]
    # A test that asks for more time goes first, so that the other workers are busy while it runs.
    items.sort(key=lambda test: test.get_closest_marker("timeout") is None)


def pytest_collection_finish():
    """Searching the libraries' objects for garbage, again and again, would take a tenth of the tests' time."""
    import torch

    torch.set_num_threads(1)
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _capture_notices(caplog):
    caplog.set_level(logging.INFO, "scrimmage")


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    """Tiny runs spend a fifth of their time on that. Trainers in other processes still flush, and all do on Windows."""
    if os.name != "nt":
        monkeypatch.setattr(os, "fsync", os.fstat)


@pytest.fixture(autouse=True)
def _no_reaper(monkeypatch):
    """It is one more process for each job, and only acts if its trainer is killed. Those in other processes have it."""
    monkeypatch.setattr("scrimmage.training.job.Reaper", Mock)


@pytest.fixture(autouse=True, scope="session")
def _coarse_grids_in_trial_runs():
    """Each start of a game tries out a few arenas, and RocketSim's collision grids for those would take a tenth of the
    tests' time. A coarse grid finds the same contacts. The arenas that then play have the usual one.
    """
    if find_spec("RocketSim") is None:
        yield
        return
    import RocketSim

    from scrimmage.rocket_league.game.game import RocketLeague

    real_arena = RocketSim.Arena

    def coarse_arena(mode, *_, config=None):
        config = config or RocketSim.ArenaConfig()
        config.max_aabb_len *= 4
        return real_arena(mode, RocketSim.MemoryWeightMode.LIGHT, config=config)

    with_coarse_grids = patch.object(RocketSim, "Arena", coarse_arena)
    with patch.object(RocketLeague, "_trial_run", with_coarse_grids(RocketLeague._trial_run)):
        yield


@pytest.fixture(autouse=True, scope="session")
def _one_table_of_onnx_operators():
    """torch would build it anew for each export, which takes longer than exporting a small network."""
    from scrimmage.porting import onnx_file

    real_traced = onnx_file._traced

    def traced(*arguments):
        from torch.onnx._internal.exporter._registration import ONNXRegistry  # only now, since it takes a second

        if not hasattr(ONNXRegistry.from_torchlib, "cache_info"):
            ONNXRegistry.from_torchlib = staticmethod(cache(ONNXRegistry.from_torchlib))
        return real_traced(*arguments)

    with patch.object(onnx_file, "_traced", traced):
        yield


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def episodes(monkeypatch):
    """Every episode's result, with the actors that were at work when it ended."""
    from scrimmage.controller.collector import Collector

    real, seen = Collector._end_episode, []

    def watched(collector, ending):
        at_work = {
            player.actor for lineup in collector.lineups if lineup for player in lineup.players.get("default", ())
        }
        seen.append((result := real(collector, ending), at_work))
        return result

    monkeypatch.setattr(Collector, "_end_episode", watched)
    return seen


@pytest.fixture(params=["mkl", "onednn"])
def either_kernel(request, monkeypatch):
    """A processor uses only one of them by itself."""
    from scrimmage.policies import kernels

    if request.param == "onednn" and not kernels.HAS_ONEDNN:
        pytest.skip("oneDNN is only used on x86")
    monkeypatch.setattr(kernels, "_USES_ONEDNN", request.param == "onednn")

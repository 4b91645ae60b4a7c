"""What the Warp simulator promises beyond agreeing with RocketSim."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.escapes import TRIALS, count_escapes
from scrimmage.core.errors import UserError
from scrimmage.rocket_league.physics import hitboxes, mesh
from scrimmage.rocket_league.physics.geometry import length
from scrimmage.rocket_league.physics.kernels import grid, reset, tick
from scrimmage.rocket_league.physics.kernels.stadium import stadium_arrays
from scrimmage.rocket_league.physics.kernels.structs import Node
from scrimmage.rocket_league.physics.launching import for_cuda
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.physics.setups import CAR
from scrimmage.rocket_league.physics.warp_library import load_kernels, load_warp
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator
from tests.rocket_league.physics.staging import crowd
from tests.support import ROOT, posix_only

SIZES = st.tuples(st.integers(0, 4), st.integers(0, 4))


def python(code, **variables):
    options = {"capture_output": True, "text": True, "cwd": ROOT, "env": os.environ | variables, "timeout": 140}
    return subprocess.run([sys.executable, "-c", code], stdin=subprocess.DEVNULL, **options)


@given(st.lists(SIZES, min_size=2, max_size=5), st.integers(0, 1000))
def test_an_arena_plays_the_same_in_any_batch_in_any_steps_and_after_a_save(sizes, seed):
    rng = np.random.default_rng(seed)
    setups = [crowd(each, rng) for each in sizes]
    count = len(setups)
    controls = rng.uniform(-0.3, 0.3, (count, 8, 200, 8)).astype(np.float32)
    controls[..., 5:] = rng.random((count, 8, 200, 3)) < (0.01, 0.9, 0.02)
    whole = WarpSimulator(count, 4)
    for row, setup in enumerate(setups):
        whole.set(row, setup, np.random.default_rng(row))
    pauses = rng.integers(200, size=count)
    whole.advance(controls, pauses)
    resumed = WarpSimulator(count, 4)
    resumed.load_state_dict(whole.state_dict(), np.arange(count)[::-1])
    rest = np.array([np.roll(each, -pause, axis=1) for each, pause in zip(controls, pauses, strict=True)])
    resumed.advance(rest[::-1], 200 - pauses[::-1])

    for row, setup in enumerate(setups):
        alone = WarpSimulator(1, 4)
        alone.set(0, setup, np.random.default_rng(row))
        alone.advance(controls[row : row + 1], np.array([200]))
        assert alone.world[0].tobytes() == resumed.world[-1 - row].tobytes()
        assert alone.cars[0].tobytes() == resumed.cars[-1 - row].tobytes()
        assert np.count_nonzero(alone.cars[0].any(axis=1)) == sum(sizes[row])


@given(SIZES, st.integers(0, 1000))
def test_a_setup_comes_back_as_it_was_set(sizes, seed):
    rng = np.random.default_rng(seed)
    setup = crowd(sizes, rng)._replace(pad_timers=rng.random(34, np.float32))
    simulator = WarpSimulator(2, 4)
    simulator.set(1, setup, rng)
    back = simulator.get(1)
    assert back.physics == setup.physics
    assert [array.tobytes() for array in back[1:]] == [array.tobytes() for array in setup[1:]]


@given(st.lists(st.tuples(SIZES, st.booleans()), min_size=1, max_size=3), st.integers(0, 1000))
@settings(max_examples=8)
def test_a_masked_reset_gives_the_packed_setups_and_leaves_the_other_arenas(arenas, seed):
    rng = np.random.default_rng(seed)
    sizes, mask = zip(*arenas, strict=True)
    simulator, one_by_one = WarpSimulator(len(mask), 4), WarpSimulator(len(mask), 4)
    simulator.set_where(np.ones(len(mask), bool), simulator.pack([crowd((2, 3), rng) for _ in mask], rng))
    simulator.advance(np.ones((len(mask), 8, 20, 8)), np.full(len(mask), 20))
    world, cars = simulator.world.copy(), simulator.cars.copy()

    setups = [crowd(each, rng)._replace(pad_timers=rng.random(34, np.float32)) for each in sizes]
    simulator.set_where(np.array(mask), simulator.pack(setups, rng))
    for row in np.flatnonzero(mask):
        one_by_one.set(row, setups[row], rng)
        world[row], cars[row] = one_by_one.world[row], one_by_one.cars[row]
        assert simulator.get(row).physics == setups[row].physics
    assert np.array_equal(simulator.world, world) and np.array_equal(simulator.cars, cars)


@given(st.integers(0, 1000))
@settings(max_examples=5)
def test_every_field_of_a_setup_reaches_its_own_place(seed):
    rng = np.random.default_rng(seed)
    physics = Physics(*range(2, 10), "on_contact", True, 0.7)
    setup = crowd((1, 2), rng)._replace(physics=physics)
    for name in set(CAR.names) - {"team", "hitbox", "bump_timer", "bump_victim"}:
        is_a_flag = name.startswith(("is_", "has_", "on_"))
        setup.cars[name] = rng.integers(2 if is_a_flag else 1000, size=setup.cars[name].shape)
    simulator = WarpSimulator(1, 2)
    simulator.set(0, setup, rng)
    back = simulator.get(0)
    assert back.physics == physics
    assert back.cars.tobytes() == setup.cars.tobytes()


def test_arrays_of_another_shape_are_refused():
    simulator = WarpSimulator(3, 1)
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"`cars` of the shape \(3, 2, "):
        simulator.set_where(np.ones(3, bool), WarpSimulator(3, 0).pack([crowd((0, 0), rng)] * 3, rng))
    with pytest.raises(ValueError, match=r"`controls` of the shape \(3, 2, 5, 8\)"):
        simulator.advance(np.zeros((3, 2, 5, 7)), np.ones(3))


def test_a_card_that_warp_cannot_use_is_refused_with_the_fix(monkeypatch):
    warp = load_warp()
    monkeypatch.setattr(warp, "get_cuda_devices", list)
    monkeypatch.setattr(warp, "get_cuda_toolkit_version", lambda: (13, 1))
    monkeypatch.setattr(warp, "get_cuda_driver_version", lambda: (12, 4))
    with pytest.raises(UserError, match=r"CUDA 13 or newer, and it found 12\.4\. Update the driver"):
        load_kernels(tick.__name__, "cuda:7")


@pytest.mark.parametrize("trial", TRIALS)
def test_nothing_gets_out_of_the_arena(trial):
    assert count_escapes(WarpSimulator, TRIALS[trial], 200, seed=0) == 0


def test_the_search_for_a_way_out_finds_rocketsims():
    assert count_escapes(RocketSimSimulator, TRIALS["a car pinches the smallest ball"], 75, seed=0) > 3


def test_the_shortcuts_leave_nothing_out():
    points = np.abs(np.random.default_rng(0).dirichlet(np.ones(3), 50) @ mesh.arena_mesh().corners).reshape(-1, 3)
    assert not ((points < mesh.OPEN_FIELD).all(axis=1) & (points[:, 0] + points[:, 1] < mesh.OPEN_CORNER)).any()
    assert (length(hitboxes.CENTRES + hitboxes.HALVES) + 5 < hitboxes.CAR_REACH).all()


def triangles_met(nodes, first, end, low, high):
    """As `find_next` walks a tree."""
    while first < end:
        node = nodes[first]
        overlaps = (node["low"] <= high).all() and (low <= node["high"]).all()
        first = first + 1 if overlaps else node["skip_to"]
        if overlaps and node["triangle"] >= 0:
            yield node["triangle"]


def test_a_cells_tree_gives_the_whole_trees_triangles_in_their_order():
    _, words, cells, *_ = stadium_arrays()
    nodes = words.view(Node.numpy_dtype())[:, 0]
    whole = nodes[: cells[0, 0, 0, 0]]
    leaves = whole[whole["triangle"] >= 0]
    assert len(leaves) == len(mesh.arena_mesh().parts)
    rng = np.random.default_rng(0)
    met = 0
    for leaf in rng.choice(leaves, 300):
        low = leaf["low"] + rng.uniform(-250, 50, 3)
        high = low + grid.WIDEST_SEARCH
        cell = ((low - grid.CORNER) // grid.CELL).astype(int).clip(0, np.subtract(cells.shape[:3], 1))
        expected = leaves["triangle"][((leaves["low"] <= high) & (low <= leaves["high"])).all(axis=1)]
        assert list(triangles_met(nodes, *cells[tuple(cell)], low, high)) == expected.tolist()
        met += len(expected)
    assert met > 1000


GARBAGE = """
import numpy as np
from scrimmage.rocket_league.physics.warp_library import load_warp
load_warp().config.mode = "debug"  # which checks every index
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator
from tests.rocket_league.physics.staging import crowd

rng = np.random.default_rng(0)
simulator = WarpSimulator(300, 4)
for row in range(300):
    setup = crowd((4, 4), rng)
    if row % 2:  # all in one heap, by a post
        setup.cars["position"] = setup.ball[0] = (880, 5120, 40)
        setup.cars["position"] += rng.normal(0, 10, (8, 3))
    simulator.set(row, setup, rng)
state = simulator.state_dict()
for array in state.values():
    floats = [np.nan, np.inf, -np.inf, 3e38, -1e9, 1e-40, 0]
    bad = {"f": floats, "i": [-2**31, -1, 7, 2**31 - 1], "b": [False, True]}[array.dtype.kind]
    is_hit = rng.random(array.shape) < np.linspace(0, 0.3, 300).reshape(-1, *[1] * (array.ndim - 1)) ** 2
    array[is_hit] = rng.choice(bad, is_hit.sum())
simulator.load_state_dict(state, np.arange(300))
simulator.advance(rng.choice([np.nan, 1e9, -1, *[0, 1] * 200], (300, 8, 5, 8)), rng.integers(-2, 12, 300))
print(np.isfinite(simulator.cars).all(axis=(1, 2)).mean())
"""


@pytest.mark.slow
def test_no_index_leaves_its_array_whatever_the_state():
    done = python(GARBAGE)
    assert (done.returncode, done.stderr) == (0, "")
    assert 0.05 < float(done.stdout) < 0.95


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "darwin", reason="Warp has no CUDA on macOS")
def test_the_kernels_compile_for_a_card(tmp_path):
    for kernel in (reset.reset, tick.advance):
        module = for_cuda(kernel).module
        (binary,) = load_warp().compile_aot_module(module, arch=86, module_dir=tmp_path, use_ptx=False)
        assert binary.read_bytes().startswith(b"\x7fELF")


TRAINING = """
from scrimmage.cli.main import main
main(["train", "rocket_1v1", "--run-dir", {run!r}, "--set", "total_steps=300", "coordinator.workers={workers}"])
"""


@pytest.mark.slow
def test_the_first_compilation_shows_progress_and_warp_prints_nothing(tmp_path):
    hurry = "import scrimmage.rocket_league.physics.warp_library as w; w._SECONDS_BETWEEN_LINES = 1.0"
    outputs = []
    for run, workers in (("first", 1), ("second", 0)):
        code = hurry + TRAINING.format(run=str(tmp_path / run), workers=workers)
        done = python(code, WARP_CACHE_PATH=str(tmp_path / "kept"))
        assert done.returncode == 0, done.stderr
        outputs.append((done.stdout + done.stderr).replace(str(tmp_path), ""))
    assert outputs[0].count("Compiling the physics") > outputs[1].count("Compiling the physics")
    assert not any(word in output for output in outputs for word in ("Warp ", "CUDA", "Module "))


@posix_only
def test_it_loads_in_a_program_that_has_no_standard_error():
    code = "from scrimmage.rocket_league.physics.warp_library import load_warp; load_warp()"
    closed = lambda: [os.close(stream) for stream in range(3)]  # noqa: E731
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT, preexec_fn=closed, timeout=100).returncode == 0


@pytest.mark.parametrize("fault", ["import sys; sys.modules['warp'] = None", "import warp; warp.config.version = '0'"])
def test_without_warp_the_error_names_the_other_simulator(fault, run, tmp_path):
    done = python(fault + TRAINING.format(run=str(run), workers=1), WARP_CACHE_PATH=str(tmp_path / "kept"))
    assert done.returncode == 2
    assert 'simulator = "rocketsim"' in " ".join(done.stderr.split())
    assert "Traceback" not in done.stderr


def test_a_cache_that_cannot_be_made_is_named_with_its_fix(run, tmp_path):
    (tmp_path / "file").touch()
    done = python(TRAINING.format(run=str(run), workers=1), WARP_CACHE_PATH=str(tmp_path / "file" / "kept"))
    message = " ".join(done.stderr.split())
    assert done.returncode == 2
    assert "WARP_CACHE_PATH" in message and 'simulator = "rocketsim"' in message and "pip install" not in message


BUILDING_THE_TREE = """
from scrimmage.rocket_league.physics.kernels.stadium import stadium_arrays
print(stadium_arrays()[1].sum())
"""


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_anew(tmp_path):
    sound = python(BUILDING_THE_TREE, WARP_CACHE_PATH=str(tmp_path))
    for pattern in ("*.o", "*.meta"):
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:20])
        done = python(BUILDING_THE_TREE, WARP_CACHE_PATH=str(tmp_path))
        assert (done.returncode, done.stdout) == (0, sound.stdout), done.stderr

"""The physics with its state on a card."""

import numpy as np
import pytest
import torch

from scrimmage.devices import cuda
from scrimmage.devices.graphs import Graph
from scrimmage.rocket_league.physics.columns import TOUCHED_AT
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.packing import pack_physics
from scrimmage.rocket_league.physics.prediction import ball_prediction
from scrimmage.rocket_league.physics.warp_simulator import WarpSimulator
from tests.rocket_league.physics.staging import crowd

ARENAS = 70  # more than two blocks of threads


def upload(array):
    return torch.from_numpy(array).to(cuda.DEVICE)


class Scene:
    """2v2 around the ball, on the card or in numpy. A step plays 8 ticks, and then resets every third arena."""

    def __init__(self, device):
        rng = np.random.default_rng(0)
        convert = upload if device else np.asarray
        self.simulator = WarpSimulator(ARENAS, 2, device)
        rows = self.simulator.pack([crowd((2, 1 + row % 2), rng) for row in range(ARENAS)], rng)
        self.rows = {name: convert(array) for name, array in rows.items()}
        controls = rng.uniform(-0.3, 0.3, (ARENAS, 4, 8, 8)).astype(np.float32)
        controls[..., 5:] = rng.random((ARENAS, 4, 8, 3)) < (0.01, 0.9, 0.02)
        self.controls = convert(controls)
        self.ticks = convert(np.full(ARENAS, 8))
        self.mask = convert(np.arange(ARENAS) % 3 == 0)
        self.simulator.set_where(convert(np.ones(ARENAS, bool)), self.rows)

    def step(self, times=1):
        for _ in range(times):
            self.simulator.advance(self.controls, self.ticks)
            self.simulator.set_where(self.mask, self.rows)
        return self


def test_it_plays_as_on_the_cpu_and_a_save_moves_between_the_two(card):
    on_the_card, on_the_cpu = Scene(cuda.DEVICE), Scene(None)
    for step in range(25):
        source, target = (on_the_card, on_the_cpu) if step % 2 else (on_the_cpu, on_the_card)
        target.simulator.load_state_dict(source.simulator.state_dict())
        errors = np.abs(on_the_card.step().simulator.cars.cpu().numpy() - on_the_cpu.step().simulator.cars)
        assert np.percentile(errors.max(axis=2), 90) < 0.1  # a card rounds differently
    assert on_the_cpu.simulator.cars[..., TOUCHED_AT].any()  # some have touched the ball
    assert on_the_card.simulator.get(1).physics == on_the_cpu.simulator.get(1).physics


def test_it_resumes_to_the_bit(card):
    first, second = Scene(cuda.DEVICE).step(15), Scene(cuda.DEVICE)
    saved = first.simulator.state_dict()
    first.step(15)
    second.simulator.load_state_dict({name: field.cpu().numpy() for name, field in saved.items()})
    assert not torch.equal(first.simulator.cars, second.simulator.cars)
    assert torch.equal(first.simulator.cars, second.step(15).simulator.cars)


def test_the_ball_is_predicted_as_on_the_cpu(card):
    balls = np.array([[0, 0, 500, 2000, 900, 0, 1, 2, 3], [3000, 0, 93.15, 1500, 0, 0, 0, 0, 0]], np.float32)
    physics = pack_physics([Physics(), Physics(gravity=0.5)])
    ours = ball_prediction("warp", upload(balls), upload(physics), [0.5, 1.5])
    expected = ball_prediction("warp", balls, physics, [0.5, 1.5])
    assert ours.position.cpu().numpy() == pytest.approx(expected.position, abs=0.5)


def test_a_step_a_prediction_and_a_save_neither_transfer_nor_wait(stand_in):
    scene = Scene(cuda.DEVICE)
    stand_in.reset()
    scene.step()
    scene.simulator.state_dict()
    ball_prediction("warp", scene.simulator.world[:, :9], scene.rows["physics"], 0.1)
    assert [stand_in.counts[name] for name in ("uploads", "downloads", "waits")] == [0, 0, 0]


def test_a_step_replays_in_a_graph(card):
    plain, replayed = Scene(cuda.DEVICE).step(20), Scene(cuda.DEVICE)
    graph = Graph(replayed.step, "a step", cuda.DEVICE)
    for _ in range(20):
        graph()
    assert graph.is_captured
    assert torch.equal(plain.simulator.cars, replayed.simulator.cars)

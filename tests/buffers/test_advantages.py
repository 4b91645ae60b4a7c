import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.buffers import RolloutBuffer

from scrimmage.buffers.advantages import generalized_advantages, return_moments
from scrimmage.buffers.recorder import RolloutRecorder
from scrimmage.buffers.rollout import OPEN, Rollout, rollout_layout
from scrimmage.core.spaces import ActionSpace, ObsSpace, RoleSpec
from scrimmage.core.timesteps import Timesteps

LAYOUT = rollout_layout(RoleSpec(ObsSpace.vector(2), ActionSpace.discrete(2)), {})


def feed(recorder, rows):
    """Each row is (seat, (label, value), reward, kind). The observation carries its own label and value."""
    seat, obs, reward, kind = (np.array(column) for column in zip(*rows, strict=True))
    acting = kind == "act"
    mask = np.zeros((len(rows), 0), bool)
    timesteps = Timesteps(
        seat, seat, seat, reward, kind == "terminated", kind == "truncated", acting, {"obs": obs, "mask": mask}
    )
    return recorder.record(seat, timesteps, {"action": np.zeros((acting.sum(), 1))}, 0)


def advantages_by_label(rollout, gamma, lam):
    advantages = generalized_advantages(rollout, rollout["reward"].double(), rollout["obs"][:, 1].double(), gamma, lam)
    return {int(rollout["obs"][row, 0]): float(advantages[row]) for row in rollout.step_rows}


def test_one_terminal_step_has_its_reward_as_target():
    recorder = RolloutRecorder(LAYOUT, 1)
    feed(recorder, [(0, (0, 10), 0, "act")])
    feed(recorder, [(0, (1, 50), 1, "terminated")])
    assert advantages_by_label(recorder.take_rollout(), 0.99, 0.95) == {0: 1 - 10}


@pytest.mark.parametrize("ticks", [2, 20, 100, 500])
@pytest.mark.parametrize("time_limit", [7, 10**6])
def test_a_reward_of_one_for_ever_has_a_return_of_a_hundred_however_it_is_cut(ticks, time_limit):
    recorder = RolloutRecorder(LAYOUT, 1)
    for tick in range(ticks):
        feed(recorder, [(0, (0, 0), 1, "truncated" if tick % time_limit == time_limit - 1 else "act")])
    mean, variance = return_moments(recorder.take_rollout(), 0.99)
    assert mean == pytest.approx(100) and variance == pytest.approx(0, abs=1e-3)


def test_whole_episodes_give_their_exact_returns():
    recorder = RolloutRecorder(LAYOUT, 1)
    for reward, kind in [(0, "act"), (2, "act"), (4, "act"), (8, "terminated")]:
        feed(recorder, [(0, (0, 0), reward, kind)])
    returns = [2 + 2 + 2, 4 + 4, 8]
    assert return_moments(recorder.take_rollout(), 0.5) == pytest.approx((np.mean(returns), np.var(returns)))


def test_nothing_crosses_between_two_episodes():
    recorder = RolloutRecorder(LAYOUT, 1)
    script = [((0, 1), 0, "act"), ((1, 2), 1, "act"), ((9, 50), 2, "terminated")]
    script += [((2, 3), 0, "act"), ((3, 4), 3, "act"), ((9, 8), 4, "truncated")]
    for row in script:
        feed(recorder, [(0, *row)])
    # The errors are 1 + 1 - 1, 2 - 2, 3 + 2 - 3 and 4 + 4 - 4, and each passes a quarter of itself back.
    assert advantages_by_label(recorder.take_rollout(), 0.5, 0.5) == {0: 1, 1: 0, 2: 3, 3: 4}


def test_a_cut_bootstraps_and_carries_the_action_in_flight():
    recorder = RolloutRecorder(LAYOUT, 1)
    feed(recorder, [(0, (0, 1), 0, "act")])
    feed(recorder, [(0, (1, 6), 1, "act")])
    feed(recorder, [(0, (9, 0), 5, "sit out")])
    assert advantages_by_label(recorder.take_rollout(), 0.5, 1) == {0: 1 + 3 - 1}
    assert feed(recorder, [(0, (9, 0), 2, "terminated")]) == 1
    assert advantages_by_label(recorder.take_rollout(), 0.5, 1) == {1: 5 + 2 - 6}


@given(st.integers(0, 2**32), st.floats(0, 1), st.floats(0, 1))
def test_ragged_episodes_agree_with_a_plain_loop(seed, gamma, lam):
    rng, seats = np.random.default_rng(seed), 5
    recorder = RolloutRecorder(LAYOUT, seats)
    paths = [[] for _ in range(seats)]  # each entry: label, value, reward
    expected, got, label, counted = {}, {}, 0, 0

    def settle(path, next_value):
        running = 0.0
        for name, value, reward in reversed(path):
            running = expected[name] = reward + gamma * next_value - value + gamma * lam * running
            next_value = value

    for tick in range(60):
        rows = []
        for seat in np.flatnonzero(rng.random(seats) < 0.8):
            kind = rng.choice(["act", "sit out", "terminated", "truncated", "abort"], p=[0.7, 0.15, 0.05, 0.05, 0.05])
            path, label, value, reward = paths[seat], label + 1, *rng.integers(-8, 8, 2) / 4
            if kind == "abort":
                recorder.abandon(np.array([seat]))
                settle(path[:-1], path[-1][1] if path else 0)
            else:
                rows.append((seat, (label, value), reward, kind))
                if path:
                    path[-1][2] += reward
            if kind == "act":
                path.append([label, value, 0])
            elif kind != "sit out":
                if kind != "abort":
                    settle(path, value * (kind == "truncated"))
                path.clear()
        counted += feed(recorder, rows) if rows else 0
        if tick == 59 or rng.random() < 0.05:
            got |= advantages_by_label(recorder.take_rollout(), gamma, lam)
            for path in filter(None, paths):
                settle(path[:-1], path[-1][1])
                del path[:-1]
    assert got == pytest.approx(expected)
    assert counted == len(expected)


def test_agrees_with_stable_baselines3():
    rng, ticks, games = np.random.default_rng(0), 200, 4
    rewards, values = rng.normal(size=(ticks, games)), rng.normal(size=(ticks + 1, games))
    done = rng.random((ticks, games)) < 0.05
    buffer = RolloutBuffer(ticks, spaces.Box(0, 1), spaces.Discrete(2), "cpu", 0.9, 0.97, games)
    buffer.rewards[:], buffer.values[:], buffer.episode_starts[1:] = rewards, values[:-1], done[:-1]
    buffer.compute_returns_and_advantage(torch.tensor(values[-1]), done[-1])

    last_observation = ticks * games  # any row that is no step will do, as its value is not read
    successor = np.where(done.ravel(), last_observation, np.arange(ticks * games) + games)
    successor = np.append(successor, [OPEN] * games)
    rollout = Rollout.from_arrays({"successor": successor, "terminated": np.append(done, [False] * games)})
    reward, value = torch.tensor(np.append(rewards, [0] * games)), torch.tensor(values.ravel())
    ours = generalized_advantages(rollout, reward, value, 0.97, 0.9)
    np.testing.assert_allclose(ours[:-games], buffer.advantages.ravel(), atol=1e-5)


@given(st.integers(0, 2**32))
def test_trajectories_that_arrive_in_pieces_join_up(seed):
    rng, (whole, remote, central) = np.random.default_rng(seed), (RolloutRecorder(LAYOUT, 4) for _ in range(3))
    for tick in range(40):
        kinds = rng.choice(["act", "sit out", "terminated", "truncated"], 4, p=[0.7, 0.1, 0.1, 0.1])
        rows = [(seat, (4 * tick + seat, rng.normal()), rng.normal(), kind) for seat, kind in enumerate(kinds)]
        feed(whole, rows), feed(remote, rows)
        if rng.random() < 0.3 or tick == 39:
            central.catch_up(slice(None), remote.state_dict())
            remote.take_rollout()
    assert central.steps == whole.steps
    assert advantages_by_label(central.take_rollout(), 0.9, 0.9) == pytest.approx(
        advantages_by_label(whole.take_rollout(), 0.9, 0.9)
    )


@given(st.integers(0, 2**32), st.floats(0, 0.999))
def test_return_moments_agree_with_a_plain_loop(seed, gamma):
    rng, seats, rows = np.random.default_rng(seed), 3, np.arange(90)
    successor = np.where((rng.random(90) < 0.9) & (rows < 90 - seats), rows + seats, OPEN)
    terminated = (successor[successor] == OPEN) & (rng.random(90) < 0.5)
    reward = rng.normal(1, 2, 90).astype(np.float32)  # in rows that are no steps too, where it must not count
    seen, left = [], []
    for row in rows[successor != OPEN]:
        total, discount = 0.0, 1.0
        while successor[row] != OPEN:
            total += discount * float(reward[row])
            discount *= gamma * (not terminated[row])
            row = successor[row]
        seen.append(total)
        left.append(discount)
    rollout = Rollout.from_arrays({"successor": successor, "terminated": terminated, "reward": reward})
    mean, variance = return_moments(rollout, gamma)
    # A return that goes on after its cut as returns do has these very moments.
    returns = np.array(seen) + np.array(left) * mean
    assert mean == pytest.approx(returns.mean())
    assert variance == pytest.approx(returns.var() + np.mean(np.square(left)) * variance)

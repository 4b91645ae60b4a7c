"""Parts on torch's tensors: the ready ones, the user's marked ones, and the user's numpy ones."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from scrimmage.core.errors import UserError
from scrimmage.rocket_league import any_array
from scrimmage.rocket_league.arrays import take_each, to_device, to_host, write_where
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import PartSpec
from tests.rocket_league import on_devices
from tests.rocket_league.on_devices import ARENAS, answers, assert_alike, parts_on, viewer_of

CPU = torch.device("cpu")
ALL = torch.ones(ARENAS, dtype=torch.bool)


def loaded(parts, function, name="rewards.mine"):
    parts.find = lambda *_: function
    return parts.load(kinds.REWARD, PartSpec("mine.py:mine", {}), name)


@pytest.mark.parametrize("team_size", [1, 3])
def test_every_ready_part_gives_on_torch_what_it_gives_on_numpy(team_size):
    on_devices.check_ready_parts(CPU, team_size)


@pytest.mark.parametrize(("observation", "actions"), on_devices.VIEWS)
def test_so_do_the_mirror_the_masks_and_the_controls(observation, actions):
    on_devices.check_view(CPU, observation, actions)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.booleans(), min_size=1, max_size=4), st.sampled_from([None, CPU]), st.integers(0, 99))
def test_masked_writes_and_lookups_equal_plain_numpy(mask, device, seed):
    rng = np.random.default_rng(seed)
    mask = np.array(mask)
    before, values = rng.normal(size=(2, len(mask), 3, 4))
    target = to_device(before.copy(), device)
    write_where(target[..., :2], to_device(mask, device), to_device(values[..., :2], device))
    write_where(target[..., 3], to_device(mask, device), 7)
    before[mask, :, :2], before[mask, :, 3] = values[mask, :, :2], 7
    assert np.array_equal(to_host(target), before)
    indexes = rng.integers(3, size=(len(mask), 5))
    taken = take_each(target, to_device(indexes, device), axis=1)
    assert np.array_equal(to_host(taken), np.take_along_axis(before, indexes[..., None], axis=1))


def counting(state):
    assert isinstance(state.boost, np.ndarray) and not state.previous.boost.flags.writeable
    total = state.car_memory("total", initial=2, shared=True)
    total[state.boost > 40] += state.previous.boost[state.boost > 40]
    return total[:, ::-1] + state.shared["level"][:, None]


@any_array
def doubling(state):
    total = state.car_memory("total", initial=2, shared=True)
    total *= 2
    return total + 0


def test_a_numpy_part_and_a_marked_one_share_a_memory_that_is_saved():
    def played(device, saved=None):
        parts = parts_on(device)
        parts.state.shared["level"] = to_device(np.arange(ARENAS, dtype=float), device)
        if saved:
            parts.state.memories.load_state_dict(saved, np.arange(ARENAS))
        first, second = loaded(parts, counting, "rewards.first"), loaded(parts, doubling, "rewards.second")
        assert parts.on_host == ["rewards.first"]

        def both(mask):
            parts.state.memories.clear(parts.state.goal != 0)
            return first(mask) + second(mask)

        found = answers(parts.state, both)
        assert parts.costs()["rewards.first"] > 0
        memories = parts.state.memories.state_dict().items()
        return found, {key: {name: to_host(array) for name, array in each.items()} for key, each in memories}

    (ours, our_save), (theirs, their_save) = played(None), played(CPU)
    assert np.array_equal(ours, theirs)
    resumed = played(None, their_save)[0]
    assert np.array_equal(resumed, played(CPU, our_save)[0]) and not np.array_equal(resumed, ours)


def with_a_trail(state):
    trail = state.car_memory("trail", [3])
    trail += state.position / 1000
    return {"trail": trail.copy(), "pads": np.repeat(state.pad_timers[:, None], 2, axis=1)}


def test_a_numpy_observation_has_its_mirror_image_and_its_own_memory_there():
    def seen(device):
        parts = parts_on(device)
        parts.find = lambda *_: with_a_trail
        return answers(parts.state, viewer_of(parts, "mine.py:mine").columns)

    assert_alike(seen(None), seen(CPU), "with_a_trail")


def through_a_view(state):
    offset = state.previous.position[..., 0]
    offset -= 0  # it changes no number, and is found all the same
    return offset


def to_an_attribute(state):
    state.boost /= 100
    return state.boost


def to_a_constant(state):
    side = state.side
    side *= -1
    return state.boost * side


@pytest.mark.parametrize("slip", [through_a_view, to_an_attribute, to_a_constant])
@pytest.mark.parametrize("is_marked", [False, True])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_write_to_the_state_is_refused_and_does_no_harm(slip, is_marked, mode):
    function = partial(slip)
    parts = parts_on(CPU)
    parts.state.boost[:] = 50
    with mode(), pytest.raises(UserError, match=r"rewards\.mine writes to the game's state"):
        loaded(parts, any_array(function) if is_marked else function)(ALL)
    assert (parts.state.boost == 50).all() and parts.state.side.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda state: state.boost.astype(float), "fails on torch's tensors.*test_any_array.py.*astype"),
        (lambda state: np.zeros(state.boost.shape), "it gave ndarray"),
        (lambda state: {"x": 1.0}, "it gave float"),
    ],
)
def test_a_marked_part_that_needs_numpy_is_named_as_it_is_loaded(function, cause):
    with pytest.raises(UserError, match=rf"(?s)rewards\.mine has the decorator any_array.*{cause}.*remove the"):
        loaded(parts_on(CPU), any_array(function))


def test_an_instance_and_a_partial_keep_the_mark():
    class Scaled:
        @any_array
        def __call__(self, state, scale=2):
            return state.boost * scale

    parts = parts_on(CPU)
    loaded(parts, Scaled(), "rewards.instance")
    loaded(parts, partial(Scaled(), scale=3), "rewards.partial")
    loaded(parts, lambda state: Scaled()(state), "rewards.wrapped")
    assert parts.on_host == ["rewards.wrapped"]


@pytest.mark.parametrize("device", [None, CPU])
def test_the_manuals_example_by_hand(device):
    example = on_devices.manuals_example()
    parts = parts_on(device)
    state = parts.state
    state.position[0] = state.constant([[300, -5520, 17], [0, -5120, 17]])
    state.boost[0, 1] = 10
    state.ticks[:] = 240
    everywhere = state.ticks > 0
    near_own_goal = loaded(parts, example["near_own_goal"], "rewards.near")
    assert near_own_goal(everywhere)[0].tolist() == pytest.approx([0.75, 0], abs=1e-3)
    without_boost = loaded(parts, example["time_without_boost"], "rewards.dry")
    assert [without_boost(everywhere)[0].tolist() for _ in range(2)] == [[0, 0], [-1, 0]]
    assert parts.on_host == []

"""The built-in game's parts on a card."""

import numpy as np
import pytest

from scrimmage.devices import cuda
from scrimmage.rocket_league.arrays import to_device
from scrimmage.rocket_league.parts import kinds
from scrimmage.rocket_league.parts.factory import PartSpec
from tests.rocket_league import on_devices
from tests.rocket_league.on_devices import ARENAS, READY, VIEWS, parts_on, random_actions, viewer_of

TRANSFERS = ("uploads", "downloads", "waits")


def transfers_of(work, card):
    """Of its second call, since the first uploads constants."""
    work()
    card.counts.clear()
    work()
    return {name: card.counts[name] for name in TRANSFERS if card.counts[name]}


def some_arenas():
    return to_device(np.arange(ARENAS) % 2 == 0, cuda.DEVICE)


@pytest.mark.parametrize("team_size", [1, 3])
def test_every_ready_part_gives_on_a_card_what_it_gives_on_numpy(card, request, team_size):
    if not request.config.option.cuda:
        pytest.skip("the stand-in has the CPU's numbers")
    on_devices.check_ready_parts(cuda.DEVICE, team_size)
    for observation, actions in VIEWS if team_size == 3 else ():
        on_devices.check_view(cuda.DEVICE, observation, actions)


def test_no_ready_part_makes_a_transfer(stand_in):
    parts, mask = parts_on(cuda.DEVICE, 2), some_arenas()
    example = on_devices.manuals_example()
    parts.find = lambda reference, _: example[reference.partition(":")[2]]
    of_the_manual = [(kinds.REWARD, PartSpec(f"x:{name}", {})) for name in ("near_own_goal", "time_without_boost")]
    for kind, spec in READY + of_the_manual:
        part = parts.load(kind, spec, repr(spec))
        assert transfers_of(lambda part=part: part(mask), stand_in) == {}, spec
    assert transfers_of(lambda: (parts.state.remember(mask), parts.state.memories.clear(mask)), stand_in) == {}


@pytest.mark.parametrize(("observation", "actions"), VIEWS)
def test_nor_does_a_view(stand_in, observation, actions):
    viewer, mask = viewer_of(parts_on(cuda.DEVICE), observation, actions), some_arenas()
    chosen = to_device(random_actions(viewer), cuda.DEVICE)
    assert transfers_of(lambda: (viewer.columns(mask), viewer.controls(chosen, mask, 8)), stand_in) == {}


def test_numpy_parts_share_one_download_of_the_state(card, request):
    parts, mask = parts_on(cuda.DEVICE), some_arenas()
    parts.find = lambda *_: lambda state: np.sqrt(state.boost) + state.previous.boost
    three = [parts.load(kinds.REWARD, PartSpec("mine.py:mine", {}), f"rewards.{name}") for name in "abc"]

    def step():
        parts.state.remember(mask)
        parts.state.boost += 8
        for part in three:
            part(mask)

    if request.config.option.cuda:
        step(), step()
    else:
        assert transfers_of(step, card).items() >= {"downloads": 1, "uploads": 3}.items()
    assert [part.latest[:2, 0].tolist() for part in three] == [[12, 4]] * 3

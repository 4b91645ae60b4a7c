import numpy as np
import pytest

from scrimmage.learners.es.config import ESConfig, NoveltyConfig
from scrimmage.learners.es.novelty import NoveltySearch
from scrimmage.learners.es.pacing import Pacing


def paced(records, name, **keys):
    pacing, values = Pacing(ESConfig(**keys)), []
    for record in records:
        pacing.advance(record)
        values.append(pacing.value(name, 0))
    return values


@pytest.mark.parametrize("name", ["sigma", "lr", "action_noise"])
def test_decay_stops_at_its_floor(name):
    keys = {name: 0.8, f"{name}_decay": 0.5, f"min_{name}": 0.15}
    assert paced(range(4), name, **keys) == [0.4, 0.2, 0.15, 0.15]


def test_a_floor_never_raises_what_was_asked_for():
    assert paced([0], "lr", lr=0) == [0]


def test_a_stall_raises_sigma_to_a_cap_until_the_next_record():
    keys = {"sigma": 0.1, "stall_generations": 1, "stall_sigma_step": 0.08, "stall_max_sigma": 0.3}
    assert paced([5, 5, 4, 5, 3, 5, 6], "sigma", **keys) == pytest.approx([0.1, 0.1, 0.18, 0.26, 0.3, 0.3, 0.1])


def test_a_stall_ranks_by_the_elite_until_the_next_record():
    pacing, counts = Pacing(ESConfig(stall_generations=0, stall_elite_fraction=0.25)), []
    for record in (5, 5, 6):
        pacing.advance(record)
        counts.append(np.count_nonzero(pacing.ranker()(np.arange(4.0))))
    assert counts == [4, 1, 4]


def search_with(positions, **keys):
    search = NoveltySearch(NoveltyConfig(behavior=["x"], members=len(positions), **keys))
    for member, position in enumerate(positions):
        search.note(member, 0, np.array([position]))
    return search


def test_novelty_is_the_mean_distance_to_the_nearest():
    assert search_with([0, 1, 10], neighbors=2).novelty(np.array([[4], [np.nan], [9]])).tolist() == [3.5, 0, 4.5]
    assert search_with([0, 1, 10]).novelty(np.array([[4]])) == pytest.approx([13 / 3])


def test_a_member_is_not_its_own_neighbour_and_never_stale():
    search = search_with([0, 6], neighbors=1)
    assert search.member_novelty(0) == 6
    search.note(1, 0, np.array([2]))
    assert search.member_novelty(0) == 2


def test_the_archive_is_bounded():
    search = search_with([0, 1, 5, 9], archive_size=2, neighbors=1)
    assert search.archive.tolist() == [[5], [9]] and [search.member_novelty(m) for m in (0, 2)] == [5, 4]


def test_members_are_chosen_by_novelty_from_the_given_generator():
    search = search_with([0, 1, 9], neighbors=1)
    first, second = ([search.choose(0, rng) for _ in range(500)] for rng in map(np.random.default_rng, (3, 3)))
    assert first == second and first.count(2) / 500 == pytest.approx(0.8, abs=0.05)


def test_the_weights_of_each_kind():
    assert [search_with([0], kind=kind).weight(0, 9) for kind in ("ns", "nsr", "nsra")] == [0, 0.5, 1]
    progressive = search_with([0, 1], kind="progressive", ramp_generations=4)
    assert [progressive.weight(0, generation) for generation in (0, 1, 9)] == [0, 0.25, 1]
    assert [progressive.choose(generation, None) for generation in range(3)] == [0, 1, 0]
    adaptive, weights = search_with([0], patience=1, weight_step=0.25), []
    for fitness in (0, 0, 0, 0, 1):
        adaptive.note(0, fitness, np.zeros(1))
        weights.append(adaptive.weight(0, 0))
    assert weights == [1, 0.75, 0.75, 0.5, 0.75]

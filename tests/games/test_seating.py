from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import MultiDiscrete
from hypothesis import given
from hypothesis import strategies as st

from scrimmage.core.errors import UserError
from scrimmage.games.adapters.base import Frame
from scrimmage.games.adapters.rlgym import RLGymAdapter
from scrimmage.games.config import GameConfig
from scrimmage.games.seating import EpisodeSeats, TickBuilder

AGENTS = ["blue-0", "blue-1", "orange-0"]
FIRST = Frame({agent: np.full(2, seat) for seat, agent in enumerate(AGENTS)})
NOBODY = dict.fromkeys(AGENTS, False)


def adapter(space=("real", 2)):
    return RLGymAdapter(SimpleNamespace(observation_space=lambda _: space, action_space=lambda _: ("discrete", 9)))


def seated(games=1):
    builder = TickBuilder(adapter(), FIRST, GameConfig(max_seats=4), {})
    builder.allocate(games)
    episodes = [EpisodeSeats(builder, game, adapter()) for game in range(games)]
    for episode in episodes:
        episode.write(FIRST)
    builder.finish()
    return builder, episodes


@given(st.integers(0, 2**32))
def test_each_seat_gets_its_own_news_when_a_usual_game_turns_unusual(seed):
    rng, (builder, (episode,)) = np.random.default_rng(seed), seated()
    last = {agent: obs.tolist() for agent, obs in FIRST.obs.items()}  # of the seats that have not ended

    def now_and_then(values):
        shuffled = {agent: values[agent] for agent in rng.permutation(AGENTS).tolist()}
        fewer = dict(list(values.items())[1:])
        return [values, shuffled, fewer][rng.choice(3, p=[0.9, 0.05, 0.05])]

    while not episode.is_over:
        obs = now_and_then({agent: rng.integers(99, size=2).astype(rng.choice(["f4", "f8", "i8"])) for agent in AGENTS})
        rewards = now_and_then({agent: rng.integers(1, 99) for agent in AGENTS})
        terminated, truncated = ({agent: rng.random() < 0.02 for agent in AGENTS} for _ in range(2))
        terminated |= {agent: rng.random() < 0.97 for agent in AGENTS if agent not in last}  # few come back
        episode.write(Frame(obs, rewards, terminated, truncated))
        expected, actions = {}, {}
        for agent in obs:
            if not (terminated[agent] or truncated[agent]):
                last.setdefault(agent, None)  # it may have come back
        for agent in list(last):
            seat, is_done = AGENTS.index(agent), terminated[agent] or truncated[agent]
            last[agent] = obs[agent].tolist() if agent in obs else last[agent]
            flags = terminated[agent], truncated[agent], agent in obs and not is_done
            expected[seat] = (seat // 2, last[agent], rewards.get(agent, 0), *flags)
            actions |= {agent: 10 + seat} if flags[2] else {}
            if is_done:
                del last[agent]
        rows = builder.finish()["default"]
        columns = rows.seat, rows.team, rows.columns["obs"], rows.reward, rows.terminated, rows.truncated, rows.acting
        assert {seat: tuple(rest) for seat, *rest in zip(*(each.tolist() for each in columns), strict=True)} == expected
        assert episode.actions({"default": np.arange(10, 14)[None]}, 0) == actions


@pytest.mark.parametrize("sizes", [(2, 1, 3), (2, 3, 2), (1, 1, 1)])
def test_an_observation_of_the_wrong_size_is_named_though_the_total_may_fit(sizes):
    _, (episode,) = seated()
    obs = {agent: np.ones(size) for agent, size in zip(AGENTS, sizes, strict=True)}
    with pytest.raises(UserError, match=f"seat '{AGENTS[sizes[0] == 2]}' does not match its space"):
        episode.write(Frame(obs, dict.fromkeys(AGENTS, 0), NOBODY, NOBODY))


@pytest.mark.parametrize("truncated", [NOBODY, dict.fromkeys(AGENTS, True)])
def test_a_game_that_fails_halfway_leaves_no_rows(truncated):
    builder, episodes = seated(2)
    episodes[0].write(Frame(FIRST.obs, dict.fromkeys(AGENTS, 5), NOBODY, NOBODY))
    with pytest.raises(UserError, match="reward of seat 'orange-0' is None"):
        episodes[1].write(Frame(FIRST.obs, dict(zip(AGENTS, [1, 2, None], strict=True)), NOBODY, truncated))
    builder.discard(1)
    rows = builder.finish()["default"]
    assert (rows.game.tolist(), rows.reward.tolist()) == ([0] * 3, [5] * 3)


def test_a_seat_that_is_done_from_the_start_never_acts():
    builder, _ = seated(2)
    episode = EpisodeSeats(builder, 0, adapter())
    episode.write(FIRST._replace(terminated={"blue-0": True}))
    episode.write(Frame(FIRST.obs, dict.fromkeys(AGENTS, 0), {"blue-0": True}, NOBODY))
    assert builder.finish()["default"].seat.tolist() == [0, 1, 2, 1, 2]
    assert episode.actions({"default": np.arange(4)[None]}, 0) == {"blue-1": 1, "orange-0": 2}


def test_categories_are_encoded_even_if_they_have_the_length_of_their_row():
    categories = adapter(MultiDiscrete([1, 1]))
    frame = Frame({"solo": np.zeros(2, int)}, {"solo": 0})
    builder = TickBuilder(categories, frame, GameConfig(), {})
    builder.allocate(1)
    episode = EpisodeSeats(builder, 0, categories)
    episode.write(frame)
    episode.write(frame)
    assert builder.finish()["default"].columns["obs"].tolist() == [[1, 1], [1, 1]]

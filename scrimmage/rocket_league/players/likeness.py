"""Whether two views that are written differently come to the same, as a stock env and its port may."""

import numpy as np

from scrimmage.core.errors import ScrimmageError
from scrimmage.games.generators import global_generators_restored
from scrimmage.rocket_league.game.setups import setup_of_start
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.parts.starts import basic as starts
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.physics.mutators import Physics
from scrimmage.rocket_league.physics.rocketsim_simulator import RocketSimSimulator
from scrimmage.rocket_league.players.guests import finder_for
from scrimmage.rocket_league.players.lookouts import Lookouts
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.rlgym.game_states import agent_names, game_state_of

_ACTIONS = 60


def look_and_act_alike(first: View, second: View) -> bool:
    """Whether both give the same observations and controls in a few seconds of random play. Timing is not compared."""
    try:
        with global_generators_restored():
            return _play_both(first, second)
    except ScrimmageError:  # one of them cannot even play the other's teams
        return False


def _play_both(first: View, second: View) -> bool:
    rng = np.random.default_rng(0)
    size = min(first.team_size, second.team_size, MOST_CARS_A_TEAM)
    start = starts.Start.kickoff(size, size, rng)
    starts.random(start, rng)
    start.pad_timers[:] = rng.uniform(0, 4, len(start.pad_timers))
    simulator = RocketSimSimulator(1, size)
    simulator.set(0, setup_of_start(start, Physics()), rng)
    state = ArenaState(1, size)
    slots = {agent: slot for slot, agent in enumerate(agent_names(start.team.tolist()))}
    both = [Lookouts(view, state, finder_for(view)) for view in (first, second)]
    the_arena = np.ones(1, np.bool_)
    every_car = np.ones((1, 2 * size), np.bool_)

    for number in range(_ACTIONS):
        state.read(simulator, the_arena)
        state.ticks[0] = number * first.tick_skip
        observations = []
        for lookouts in both:
            lookouts.seed(0, number)
            seen = lookouts.look(
                every_car, np.array([number == 0]), lambda _: (game_state_of(simulator.get(0), slots, state, 0), slots)
            )
            observations.append(seen["obs"])
        role, other_role = (lookouts.viewer.role for lookouts in both)
        if not role.fits(other_role) or not np.allclose(observations[0], observations[1], rtol=1e-4, atol=1e-4):
            return False
        space = role.action
        shape = (2 * size, space.width)
        actions = (
            rng.uniform(-1, 1, shape) if space.kind == "continuous" else rng.integers(space.choices or 2, size=shape)
        )
        controls, other_controls = (each.controls(actions.astype(space.dtype), every_car)[:, -1:] for each in both)
        if not np.allclose(controls, other_controls):
            return False
        state.remember(the_arena)
        state.controls[0] = controls[:, 0]
        simulator.advance(controls[None].repeat(first.tick_skip, axis=2), np.array([first.tick_skip]))
    return True

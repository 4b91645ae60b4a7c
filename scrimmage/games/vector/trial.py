"""Plays a vector env briefly with random actions, to learn its spec and find its mistakes before a run begins."""

from itertools import pairwise
from typing import Any

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, GameSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import DRAW
from scrimmage.games.masks import NO_LEGAL_ACTION_FIX
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.games.vector.answer import Answer
from scrimmage.games.vector.arrays import AnyArray, to_numpy
from scrimmage.games.vector.checked_env import CheckedEnv

# The limits are counts and not times, so that the spec is the same every time.
_FEWEST_TICKS = 4
_MOST_TICKS = 128
_MOST_STEPS = 100_000  # in all games together


def run_trial(env: CheckedEnv) -> GameSpec:
    """Play until some episodes have ended, or a limit is reached. Raises UserError at the first mistake."""
    rng = np.random.default_rng(0)
    answer = _on_host(env.reset(0))
    _refuse_unusable_start(env, answer)
    for _ in range(int(np.clip(_MOST_STEPS // env.declared.games, _FEWEST_TICKS, _MOST_TICKS))):
        actions = _random_actions(env.role.action, answer.columns["mask"], rng)
        answer = _on_host(env.step(env.kind.adopt(actions)))
        refuse_unknown_winners(answer, env.declared.teams)
        env.autoreset.judge()
        if env.autoreset.is_satisfied:
            break
    env.state_dict()  # raises if it cannot be saved
    teams = max(env.declared.teams) + 1
    return GameSpec(
        {DEFAULT_ROLE: env.role},
        max_seats=env.declared.seats,
        teams=teams,
        knows_winner=answer.winner is not None,
        has_lone_teams=answer.active is not None and teams > 1,
        vector_games=env.declared.games,
    )


def best_choices(space: ActionSpace, scores: AnyArray, xp: Any) -> AnyArray:
    """[..., sum(choices)] -> [..., width]: for each choice, the value with the highest score."""
    bounds = np.cumsum([0, *space.choices]).tolist()
    return xp.stack([scores[..., first:end].argmax(-1) for first, end in pairwise(bounds)], axis=-1)


def refuse_unknown_winners(answer: Answer[Array], teams: tuple[int, ...]) -> None:
    if answer.winner is None:
        return
    unknown = set(answer.winner[answer.terminated | answer.truncated].tolist()) - {DRAW, *teams}
    if unknown:
        raise UserError(
            f'The vector env named {min(unknown)} in info["winner"], but its teams are {teams}. '
            "Give the winner's team number, or -1 for a draw."
        )


def _refuse_unusable_start(env: CheckedEnv, answer: Answer[Array]) -> None:
    """Raise UserError for a fault in the first reset. Later in a run, the same fault only aborts an episode."""
    active = np.ones(answer.reward.shape, np.bool_) if answer.active is None else answer.active
    if not active.any():
        raise UserError('The vector env\'s info["active"] is false for every seat. Make it true where one is filled.')
    if env.role.masked and not env.role.action.allows_an_action(answer.columns["mask"][active]).all():
        raise UserError(
            f"A seat must act at the first reset, but its action mask allows nothing. {NO_LEGAL_ACTION_FIX}"
        )
    parts = env.role.obs.view(answer.columns["obs"][active])
    for part in env.role.obs.parts:
        if part.categories and np.isnan(parts[part.name]).any():
            raise UserError(
                f"The vector env's observation {part.name or 'at its reset'} is outside its discrete range "
                f"(first, count) {part.categories}. Correct the observation or single_observation_space."
            )


def _on_host(answer: Answer[Any]) -> Answer[Array]:
    return answer.converted(lambda arrays: list(map(to_numpy, arrays)))


def _random_actions(space: ActionSpace, masks: Array, rng: np.random.Generator) -> Array:
    """Masks of [games, seats, entries] -> actions of [games, seats, width]."""
    shape = (*masks.shape[:-1], space.width)
    if space.kind == "continuous":
        return np.array(space.starting_point + rng.uniform(-1, 1, shape), space.dtype)
    if space.kind == "multi_binary":
        return rng.integers(2, size=shape).astype(space.dtype)
    scores = rng.random((*masks.shape[:-1], sum(space.choices)), np.float32)
    if masks.size:
        scores += masks
    actions: Array = best_choices(space, scores, np).astype(space.dtype)
    return actions

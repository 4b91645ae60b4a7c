"""A vector env as a `GameBatch`, for matches and checks. Training steps it directly."""

from functools import cached_property
from typing import Any

import numpy as np

from scrimmage.core.errors import GameError, UserError, user_traceback
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import Array
from scrimmage.core.timesteps import BY_RETURNS, RESET, STEP, Ending, EnvCommands, Tick, Timesteps
from scrimmage.games.config import GameConfig
from scrimmage.games.roster import DEFAULT_ROLE
from scrimmage.games.vector.answer import Answer
from scrimmage.games.vector.checked_env import CheckedEnv, close_env
from scrimmage.games.vector.trial import any_legal_actions, on_host, refuse_unknown_winners, run_trial


class WaveBatch:
    """A vector env cannot reset one game. So it plays in waves: all games are reset, and each plays one episode.

    A game that is told to RESET while others still STEP is left out of the ticks, and its command stands.
    Short episodes thus count no more often than long ones.
    """

    def __init__(self, env: Any, config: GameConfig) -> None:
        try:
            self._env = CheckedEnv(env, config)
        except BaseException:
            close_env(env)
            raise
        self._teams = np.array(self._env.declared.teams, np.int32)

    @cached_property
    def spec(self) -> GameSpec:
        return run_trial(self._env)

    def start(self, count: int) -> None:
        """Only the first `count` of the env's games are heard of."""
        if count > self.spec.vector_games:
            raise UserError(f"{count} games were asked for, but the vector env has only {self.spec.vector_games}.")

    def play(self, commands: EnvCommands) -> Tick:
        """Step the wave's games, or else begin a wave. The tick is valid until the next call."""
        games = np.flatnonzero(commands.kind == STEP)
        if len(games):
            # The env steps all its games, and may insist on legal actions in those that nobody plays.
            actions = any_legal_actions(self._env.role.action, self._masks, self._rng)
            is_played = self._active[games, :, None]
            actions[games] = np.where(is_played, commands.actions[DEFAULT_ROLE][games], actions[games])
            return self._tick(games, on_host(self._env.step(self._env.kind.adopt(actions))))
        games = np.flatnonzero(commands.kind == RESET)
        if not len(games):
            return Tick(games, {})
        seed = int(commands.seed[games].sum()) % 2**31  # the env takes one for all its games
        self._rng = np.random.default_rng(seed)
        self._active = np.zeros((self._env.declared.games, len(self._teams)), np.bool_)
        return self._tick(games, on_host(self._env.reset(seed)))

    def render(self, game: int) -> None:
        """The env draws all its games at once."""
        if getattr(self._env.env, "render_mode", None) is None:
            raise UserError("This env has no renderer. If it takes a render_mode, set that in game.kwargs.")
        try:
            self._env.env.render()
        except Exception as error:
            raise GameError(f"The renderer failed:\n{user_traceback(error)}") from None

    def close(self) -> None:
        close_env(self._env.env)

    def _tick(self, games: Array, answer: Answer[Array]) -> Tick:
        refuse_unknown_winners(answer, self._env.declared.teams)
        is_over = answer.terminated | answer.truncated
        was_active = self._active
        self._active = np.ones_like(was_active) if answer.active is None else answer.active.copy()
        self._masks = answer.columns["mask"].copy()

        acts = self._active & ~is_over[:, None]
        place, seat = np.nonzero((was_active | acts)[games])
        game = games[place]
        columns = {name: values[game, seat] for name, values in answer.columns.items()}
        has_left = ~self._active[game, seat] & ~is_over[game]
        for values in columns.values():
            values[~acts[game, seat]] = 0  # no match reads a last observation, and an empty seat's may be anything
        rows = Timesteps(
            game=game.astype(np.int32),
            seat=seat.astype(np.int32),
            team=self._teams[seat],
            reward=np.where(was_active[game, seat], answer.reward[game, seat], np.float32(0)),
            terminated=answer.terminated[game] | has_left,
            truncated=answer.truncated[game],
            acting=acts[game, seat],
            columns=columns,
        )
        endings = [_ending(answer, game) for game in games[is_over[games]].tolist()]
        return Tick(games, {DEFAULT_ROLE: rows} if rows.rows else {}, endings)


def _ending(answer: Answer[Array], game: int) -> Ending:
    winner = BY_RETURNS if answer.winner is None else int(answer.winner[game])
    stats = {name: float(values[game]) for name, values in answer.stats.items() if not np.isnan(values[game])}
    return Ending(game, winner, stats)

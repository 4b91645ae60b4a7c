"""Stands between a LearningCoordinator and its process interface, and mends what that lacks.

rlgym-learn 2.0 never notices a killed or hung game, can wait for ever, can give a replacement the seed of a live
game, and deletes its whole `flinks_folder` at exit.
"""

import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from rlgym_learn import EnvAction

from scrimmage.config.run import usable_cores
from scrimmage.coordinators.rlgym_learn.processes import Alarm, unlink_shared_memory
from scrimmage.games.processes import give_way_to_the_trainer
from scrimmage.games.reaper import Reaper

_STARTUP_SECONDS = 120.0
_PATIENCE_SECONDS = 0.05
_CHECK_SECONDS = 0.5
_CLOSING_SECONDS = 1.0


class Replies(NamedTuple):
    """What `collect_env_responses` returns. The dicts are by env id."""

    timesteps_counted: int
    closes: dict[int, Any]
    observations: dict[int, Any]
    timesteps: dict[int, Any]
    infos: dict[int, Any]
    spaces: dict[int, Any]

    @classmethod
    def empty(cls) -> "Replies":
        """No replies yet, in fresh dicts."""
        return cls(0, {}, {}, {}, {}, {})

    def add(self, news: "Replies") -> None:
        """Merge later replies into these."""
        self.closes.update(news.closes)
        self.observations.update(news.observations)
        self.timesteps.update(news.timesteps)
        self.infos.update(news.infos)
        self.spaces.update(news.spaces)


class Supervisor:
    """Takes the place of a coordinator's `env_process_interface`, and reports games that die or hang as closed.

    It asks for replies one at a time and does the batching itself, so that a wait can be broken with no loss.
    A game may take `timeout` seconds to reply. A wait ends early when `gives_up()` is true.
    """

    def __init__(
        self,
        coordinator: Any,
        timeout: float,
        gives_up: Callable[[], bool],
    ) -> None:
        self._inner: Any = coordinator.env_process_interface
        self._config = coordinator.config
        self._gives_up = gives_up
        self._timeout = timeout
        self._startup_timeout = max(timeout, _STARTUP_SECONDS)
        self._flinks = Path(self._inner.flinks_folder)
        self._games: dict[int, psutil.Process] = {}  # by env id
        self._deadlines: dict[int, float] = {}  # of the games that owe a reply
        self._unheard: set[int] = set()  # games that have yet to send their first reply
        self._cold: set[int] = set()  # games that have yet to get a command, the first of which may build their envs
        self._next_check = 0.0
        self._cores = usable_cores()
        self._latest = Replies.empty()
        self._early = Replies.empty()  # those that came during `ask`
        self._stack = ExitStack()
        self._reaper = self._stack.enter_context(closing(Reaper()))
        self._alarm = Alarm()
        self._stack.enter_context(self._alarm.installed())
        self._adopt()
        self.error: BaseException | None = None  # kept for the controller, since rlgym-learn's loop swallows it

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def collect_env_responses(self, previous_obs: dict[int, Any], previous_infos: dict[int, Any]) -> Replies:
        """Wait for a batch of replies, or for news that a game has ended."""
        replies = self._early
        self._early = Replies.empty()
        self._latest = replies
        if replies.observations or replies.closes:
            return replies
        while not self._gives_up():
            got_reply = self._listen(replies, previous_obs, previous_infos)
            if replies.closes:
                break
            if replies.observations and (not got_reply or self._is_enough(len(replies.observations))):
                break
        return replies

    def ask(self, env_ids: Collection[int], action: Any, patience: Callable[[], Callable[[], bool]]) -> dict[int, Any]:
        """Send these games an action out of turn, and return the observations of those that answer.

        The replies that they owed are kept for the next `collect_env_responses`. Each wait has a new `patience()`.
        """
        answers = Replies.empty()
        idle: list[int] = []
        with suppress(Exception):  # it is kept in `error`, and must not cost a save
            self._wait_for(env_ids, self._early, patience())
            idle += [env_id for env_id in env_ids if env_id in self._games and env_id not in self._deadlines]
            self._inner.send_env_actions(dict.fromkeys(idle, action))
            self._expect(idle)
            self._wait_for(idle, answers, patience())
        observations = {env_id: answers.observations.pop(env_id) for env_id in idle if env_id in answers.observations}
        self._early.add(answers)  # what others have sent meanwhile
        return observations

    def _wait_for(self, env_ids: Collection[int], replies: Replies, gives_up: Callable[[], bool]) -> None:
        while any(env_id in self._deadlines for env_id in env_ids) and not gives_up():
            self._listen(replies, self._latest.observations, self._latest.infos)

    def _listen(self, replies: Replies, previous_obs: dict[int, Any], previous_infos: dict[int, Any]) -> bool:
        """As `_collect_into`, but games that are lost are reported as closed."""
        try:
            got_reply = self._collect_into(replies, previous_obs, previous_infos)
        except BaseException as error:
            # rlgym-learn's Rust side panics, and loses track of its games, when one fails as another replies.
            if type(error).__name__ != "PanicException":
                self.error = error
                raise
            replies.observations.clear()
            self._early.observations.clear()
            replies.closes.update(self._restart())
            return False
        if time.monotonic() >= self._next_check:
            replies.closes.update(self._find_lost_games())
        return got_reply

    def _is_enough(self, reply_count: int) -> bool:
        """Whether to act on this many replies, rather than wait for more."""
        still_working = len(self._deadlines)
        if still_working == 0:
            return True
        # While the games that are still at work can keep every core busy, waiting for a larger batch is free.
        if still_working > self._cores + 1:
            return False
        share = self._config.process_config.min_frac_process_responses_per_collection
        return bool(reply_count >= share * len(self._games))

    def send_env_actions(self, actions: dict[int, Any]) -> None:
        """Send an EnvAction to each of these env ids, and start the clock on its reply."""
        actions = {env_id: action for env_id, action in actions.items() if env_id not in self._early.closes}
        try:
            self._inner.send_env_actions(actions)
        except BaseException as error:
            self.error = error
            raise
        if self._config.base_config.timestep_limit > 0:  # else the run is over, and these only defer
            self._expect(actions)

    def _expect(self, env_ids: Collection[int]) -> None:
        """Start the clock on the replies of these games."""
        now = time.monotonic()
        for env_id in env_ids:
            self._deadlines[env_id] = now + (self._startup_timeout if env_id in self._cold else self._timeout)
        self._cold.difference_update(env_ids)

    def add_processes(self, count: int, delay: float | None = None) -> None:
        """Start more game processes, with seeds that no live game has."""
        self._flinks.mkdir(parents=True, exist_ok=True)  # another run may have deleted it
        self._inner.seed += len(self._inner.processes) + count + self._config.process_config.n_proc
        self._inner.add_processes(count, delay)
        self._adopt()

    def cleanup(self) -> None:
        """Let idle games close their envs, and kill the rest."""
        deadline = time.monotonic() + _CLOSING_SECONDS
        with suppress(BaseException):  # even a panic must not stand in the way of the last save
            while self._alarm.works and self._deadlines and time.monotonic() < deadline:
                self._collect_into(Replies.empty(), self._latest.observations, self._latest.infos)
            idle = [env_id for _, env_id in self._inner.processes if env_id not in self._deadlines]
            self._inner.send_env_actions({env_id: EnvAction.CLOSE() for env_id in idle})
        for process, _ in self._inner.processes:
            process.join(max(deadline + _CLOSING_SECONDS - time.monotonic(), 0))
        for env_id in list(self._games):
            self._drop(env_id)
        self._stack.close()
        with suppress(OSError):
            self._flinks.rmdir()

    def _collect_into(self, replies: Replies, previous_obs: dict[int, Any], previous_infos: dict[int, Any]) -> bool:
        """Add the next replies to `replies`. False if the alarm or another signal broke the wait first."""
        self._alarm.set(_PATIENCE_SECONDS)
        try:
            news = Replies(*self._inner.collect_env_responses(previous_obs, previous_infos))
        except InterruptedError:
            return False
        finally:
            self._alarm.set(0)
        replies.add(news)
        for env_id in news.observations:
            self._deadlines.pop(env_id, None)
        for env_id in self._unheard & news.observations.keys():
            self._unheard.remove(env_id)
            unlink_shared_memory(self._flinks / str(env_id))
        for env_id in news.closes:
            self._drop(env_id)
        return True

    def _find_lost_games(self) -> dict[int, str | None]:
        """Drop the games that will never reply. Returns why, by env id: None if the user has removed the game."""
        now = time.monotonic()
        self._next_check = now + _CHECK_SECONDS
        processes = {env_id: process for process, env_id in self._inner.processes}
        lost: dict[int, str | None] = {}
        for env_id, deadline in self._deadlines.items():
            if env_id not in processes:
                lost[env_id] = None
            elif processes[env_id].exitcode is not None:
                lost[env_id] = f"its process died with exit code {processes[env_id].exitcode} and was replaced."
            elif now > deadline:
                lost[env_id] = "its process hung (coordinator.timeout) and was replaced."
        for env_id in lost:
            self._drop(env_id)
        return lost

    def _adopt(self) -> None:
        """Begin to watch the processes that are new."""
        # At a fraction of 0 it returns each reply as it comes. The fraction can only be lowered in steps.
        while self._inner.decrease_min_frac_process_responses_per_collection() > 0:
            pass
        for process, env_id in self._inner.processes:
            if env_id not in self._games:
                self._deadlines[env_id] = time.monotonic() + self._startup_timeout
                self._unheard.add(env_id)
                self._cold.add(env_id)
                with suppress(psutil.NoSuchProcess):
                    self._games[env_id] = psutil.Process(process.pid)
                give_way_to_the_trainer(process.pid)
                self._reaper.watch(process.pid)

    def _drop(self, env_id: int) -> None:
        """Kill a game's process, and forget it."""
        game = self._games.pop(env_id, None)
        if game is not None:
            with suppress(psutil.Error):
                game.kill()
        self._deadlines.pop(env_id, None)
        self._unheard.discard(env_id)
        self._cold.discard(env_id)
        self._inner.processes[:] = [entry for entry in self._inner.processes if entry[1] != env_id]
        unlink_shared_memory(self._flinks / str(env_id))

    def _restart(self) -> dict[int, str]:
        """Begin again with an interface that has no games. Returns the closes, which the controller will replace."""
        closes = dict.fromkeys(self._games, "rlgym-learn failed while it reported an error, and was restarted.")
        for env_id in closes:
            self._drop(env_id)
        old = self._inner
        base = self._config.base_config
        self._inner = type(old)(
            old.build_env_fn,
            base.serde_types,
            0.0,  # min_frac_process_responses_per_collection
            old.flinks_folder,
            base.shm_buffer_size,
            old.seed,
            self._config.process_config.recalculate_agent_id_every_step,
        )
        self._inner.processes = []
        return closes

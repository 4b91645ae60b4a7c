"""The loop of a worker that acts, and the messages that it answers."""

import copy
import time
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Final, NamedTuple

from scrimmage.buffers.recording import Recording
from scrimmage.controller.collector import Safeguards
from scrimmage.coordinators.acting_workers.shelf import Shelf, Ticket
from scrimmage.coordinators.collectors.collector import CollectRequest, OwnCollector, Played
from scrimmage.core.errors import ScrimmageError
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.core.timesteps import EnvCommands, Tick
from scrimmage.games.factory import GameRecipe
from scrimmage.games.serving import as_a_worker, read_briefing, settle_in

STILL_PLAYING: Final = "still playing"  # sent during a long round, so that it is not taken for a hang
_SECONDS_BETWEEN_SIGNS = 0.5


class Terms(NamedTuple):
    """What a worker is told once."""

    spec: GameSpec
    games: range
    recordings: dict[str, Recording]
    safeguards: Safeguards


class RoundResult(NamedTuple):
    """What came of a round."""

    recorders: Ticket  # for the `state_dict` of each role's
    unused: list[int]  # the ids of the spare lineups that are left
    played: Played


def serve(connection: Connection, actors: Shelf, results: Shelf) -> None:
    """Each message names a method of `Server` and has its arguments. The reply is what it returns."""
    with as_a_worker(connection):
        recipe = read_briefing(connection)
        server = Server(connection, recipe, connection.recv(), actors, results)
        with closing(server):
            settle_in()
            while True:
                method, arguments = connection.recv()
                try:
                    connection.send(getattr(server, method)(*arguments))
                except ScrimmageError as error:
                    connection.send(error)


class Server:
    """A collector and its games, which it numbers from 0."""

    def __init__(self, connection: Connection, recipe: GameRecipe, terms: Terms, actors: Shelf, results: Shelf) -> None:
        def fetch(ticket: Ticket) -> State:
            description: State = copy.deepcopy(actors.get(ticket))  # an actor may keep its arrays
            return description

        spec, games, recordings, safeguards = terms
        self._connection = connection
        self._results = results
        self._games = recipe.open(len(games), games.start, numbered_from=0)
        self._own = OwnCollector(spec, self._games, len(games), recipe.stages.values(0), recordings, safeguards, fetch)
        self._last_sign = 0.0

    def replay(self, commands: EnvCommands) -> Tick:
        """Play one tick for the trainer, which is bringing a checkpoint's open episodes back."""
        return self._games.play(commands)

    def begin(self, collector: State, outliers: State) -> bool:
        """Take over the games where they stand, and say so."""
        self._own.collector.load_state_dict(collector)
        self._own.collector.outliers.load_state_dict(outliers)
        return True

    def play_round(self, request: CollectRequest, seed: int) -> RoundResult:
        if not self._last_sign:
            self._connection.send(STILL_PLAYING)  # it has started, so from now on the usual timeout holds
        self._last_sign = time.monotonic()
        self._own.seed(seed)
        played = self._own.play(request, self._give_a_sign)
        recorders = self._own.collector.recorders
        self._results.clear()
        ticket = self._results.put({role: recorder.state_dict() for role, recorder in recorders.items()})
        for recorder in recorders.values():
            recorder.take_rollout()
        unused = [lineup.id for lineup in self._own.spares]
        self._own.spares.clear()
        return RoundResult(ticket, unused, played)

    def state(self) -> tuple[State, State, State | None]:
        """Of its collector's episodes, of its guard against outliers, and of the games themselves."""
        collector = self._own.collector
        return collector.games_state(), collector.outliers.state_dict(), self._games.state_dict()

    def close(self) -> None:
        self._games.close()

    def _give_a_sign(self) -> None:
        if time.monotonic() - self._last_sign > _SECONDS_BETWEEN_SIGNS:
            self._connection.send(STILL_PLAYING)
            self._last_sign = time.monotonic()

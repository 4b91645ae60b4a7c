"""How actors reach the workers: as plain data, which each worker gets once for each version."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.lineups import Lineup
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.devices.precision import has_bf16
from scrimmage.league.players import Players
from scrimmage.learners.es.actor import PopulationActor
from scrimmage.learners.foreign_teacher import teacher_from
from scrimmage.learners.teacher import PupilActor
from scrimmage.policies.actors import Actor, NetworkActor, RandomActor, ScriptActor
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild, without_critic


class WeightCache:
    """Stores each version of an actor once. `store` puts a description where workers can fetch it, and says where."""

    def __init__(self, store: Callable[[State], Any]) -> None:
        self._store = store
        self._stored: dict[str, tuple[Hashable, Any]] = {}  # by name: the actor's version, and its place

    def changes(
        self, versions: dict[str, Hashable], lineups: Iterable[Lineup], actors: Mapping[str, Actor]
    ) -> dict[str, Any]:
        """A request's `actors`, for a worker that has these `versions` and plays these lineups. Updates `versions`."""
        for name in self._stored.keys() - actors.keys():
            del self._stored[name]
        changes: dict[str, Any] = {}
        for name in versions.keys() - actors.keys():
            del versions[name]
            changes[name] = None
        roles = {player.actor: role for lineup in lineups for role, teams in lineup.players.items() for player in teams}
        for name, role in roles.items():
            actor = actors[name]
            version = actor.edition if isinstance(actor, PopulationActor) else actor.version  # its noise changes too
            if versions.get(name) == version:
                continue
            if name not in self._stored or self._stored[name][0] != version:
                self._stored[name] = version, self._store(describe_actor(actor, role))
            versions[name], changes[name] = self._stored[name]
        return changes

    def clear(self) -> None:
        """Call this when the stored descriptions are gone."""
        self._stored.clear()


def describe_actor(actor: Actor, role: str) -> State:
    """All that `rebuild_actor` needs to make the actor in another process."""
    if isinstance(actor, PopulationActor):
        network = actor.body.snapshot()
        population = {"noise": actor.noise, "action_noise": actor.action_noise}
        return {"kind": "population", "network": network, "bf16": _is_bf16_on_a_cpu(actor.body)} | population
    if isinstance(actor, NetworkActor):
        network = without_critic(actor.network.snapshot())
        teacher = actor.teacher.state_dict() if isinstance(actor, PupilActor) else None
        playing = {"deterministic": actor.deterministic, "teacher": teacher}
        return {"kind": "network", "network": network, "bf16": _is_bf16_on_a_cpu(actor.network)} | playing
    if isinstance(actor, ScriptActor):
        return {"kind": "script", "name": actor.name, "role": role}
    if isinstance(actor, RandomActor):
        return {"kind": "script", "name": "random", "role": role}
    raise ScrimmageError(
        f"Other processes do not know the actor {type(actor).__name__}. Add it to `describe_actor` and "
        f'`rebuild_actor` in {__name__}, or train with coordinator.kind = "local" and '
        'coordinator.acting = "controller".'
    )


def rebuild_actor(name: str, description: State, spec: GameSpec, earlier: Actor | None) -> Actor:
    """An `earlier` version is updated in place, which is quicker than building a network."""
    if description["kind"] == "script":
        return Players(spec).for_actor(name).script(description["name"])[description["role"]]
    network = description["network"]
    bf16 = description["bf16"] and has_bf16("cpu")
    if description["kind"] == "network":
        if isinstance(earlier, NetworkActor):
            actor = earlier
        elif description["teacher"]:
            actor = PupilActor(rebuild(network), teacher_from(description["teacher"]))
        else:
            actor = NetworkActor(rebuild(network))
        actor.network.restore(network)
        actor.network.bf16 = bf16
        actor.deterministic = description["deterministic"]
        return actor
    population = earlier if isinstance(earlier, PopulationActor) else PopulationActor(rebuild(network))
    population.body.restore(network)
    population.body.bf16 = bf16
    population.perturb_with(description["noise"], description["action_noise"])
    return population


def _is_bf16_on_a_cpu(network: Network) -> bool:
    """A worker then rounds as the learner does."""
    return network.bf16 and network.device.type == "cpu"

"""Actors as plain data, and back."""

from collections.abc import Hashable

from scrimmage.core.errors import ScrimmageError
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.devices.precision import has_bf16
from scrimmage.league.players import Players
from scrimmage.learners.es.actor import PopulationActor
from scrimmage.learners.es.noise import rebuild_noise
from scrimmage.learners.foreign_teacher import teacher_from
from scrimmage.learners.teacher import PupilActor
from scrimmage.policies.actors import Actor, NetworkActor, RandomActor, ScriptActor
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild, without_critic


def edition_of(actor: Actor) -> Hashable:
    """It changes whenever the actor does."""
    return actor.edition if isinstance(actor, PopulationActor) else actor.version


def describe(actor: Actor, role: str) -> State:
    """All that `revive` needs to make the actor in another process."""
    if isinstance(actor, PopulationActor):
        noise = actor.noise.describe() if actor.noise else None
        network = actor.body.snapshot()
        population = {"noise": noise, "action_noise": actor.action_noise}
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
        f"Other processes do not know the actor {type(actor).__name__}. Add it to `describe` and `revive` in "
        f'{__name__}, or train with coordinator.kind = "local" and coordinator.acting = "controller".'
    )


def revive(name: str, description: State, spec: GameSpec, earlier: Actor | None) -> Actor:
    """An earlier edition is brought up to date, which is quicker than building a network."""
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
    noise = rebuild_noise(population.genotype.layers, description["noise"]) if description["noise"] else None
    population.body.restore(network)
    population.body.bf16 = bf16
    population.perturb_with(noise, description["action_noise"])
    return population


def _is_bf16_on_a_cpu(network: Network) -> bool:
    """A collector then rounds as the learner does."""
    return network.bf16 and network.device.type == "cpu"

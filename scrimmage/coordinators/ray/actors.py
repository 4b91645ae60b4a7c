"""Actors as plain data, and back."""

from collections.abc import Hashable

from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State
from scrimmage.league.players import Players
from scrimmage.learners.es.actor import PopulationActor
from scrimmage.learners.es.noise import rebuild_noise
from scrimmage.policies.actors import Actor, NetworkActor, ScriptActor
from scrimmage.policies.network import Network


def edition_of(actor: Actor) -> Hashable:
    """It changes whenever the actor does."""
    return actor.edition if isinstance(actor, PopulationActor) else actor.version


def describe(actor: Actor, role: str) -> State:
    if isinstance(actor, PopulationActor):
        noise = actor.noise.describe() if actor.noise else None
        return {"network": actor.body.snapshot(), "noise": noise, "action_noise": actor.action_noise}
    if isinstance(actor, NetworkActor):
        return {"network": Network.without_critic(actor.network.snapshot()), "deterministic": actor.deterministic}
    return {"script": actor.name if isinstance(actor, ScriptActor) else "random", "role": role}


def revive(description: State, spec: GameSpec, earlier: Actor | None) -> Actor:
    """An earlier edition is brought up to date, which is quicker than building a network."""
    if "script" in description:
        return Players(spec).script(description["script"])[description["role"]]
    weights = description["network"]
    if "noise" not in description:
        actor = earlier if isinstance(earlier, NetworkActor) else NetworkActor(Network.from_snapshot(weights))
        actor.network.restore(weights)
        actor.deterministic = description["deterministic"]
        return actor
    population = earlier if isinstance(earlier, PopulationActor) else PopulationActor(Network.from_snapshot(weights))
    noise = rebuild_noise(population.genotype.layers, description["noise"]) if description["noise"] else None
    population.body.restore(weights)
    population.perturb_with(noise, description["action_noise"])
    return population

"""Loads trained policies."""

from pathlib import Path

from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.errors import UserError, suggestion
from scrimmage.policies.actors import Actor, NetworkActor, RandomActor
from scrimmage.policies.network import Network
from scrimmage.policies.policy import Policy
from scrimmage.spaces import GameSpec


def load_policy(path: str | Path, role: str | None = None) -> Policy:
    """The policy in a checkpoint, or in a run's newest good one, on the CPU."""
    roles = find_checkpoint(Path(path), "policy").read("policy")
    if role is None and len(roles) > 1:
        raise UserError(f"{path} has several roles. Pass role= with one of: {', '.join(roles)}.")
    if role is not None and role not in roles:
        raise UserError(f"{path} has no role {role!r}. {suggestion(role, roles)}")
    return Policy(Network.from_snapshot(roles[role or next(iter(roles))]))


def load_side(name: str, spec: GameSpec, *, deterministic: bool) -> dict[str, Actor]:
    """An actor for each of the game's roles, from a run, a checkpoint or "random"."""
    if name == "random":
        return {role: RandomActor(seats.action) for role, seats in spec.roles.items()}
    saved = find_checkpoint(Path(name), "policy").read("policy")
    networks = {role: Network.from_snapshot(state) for role, state in saved.items()}
    side: dict[str, Actor] = {}
    for role, seats in spec.roles.items():
        fitting = [each for each, network in networks.items() if network.role.fits(seats)]
        if not fitting:
            takes = " or ".join(str(network.role) for network in networks.values())
            raise UserError(f"{name} takes {takes}, but this game has {seats}. Choose a bot trained on these spaces.")
        side[role] = NetworkActor(networks[role if role in fitting else fitting[0]], deterministic=deterministic)
    return side

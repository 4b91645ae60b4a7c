"""Loads trained policies."""

from pathlib import Path

from scrimmage.core.errors import UserError, suggestion
from scrimmage.league.players import read_bot
from scrimmage.policies.network import Network
from scrimmage.policies.policy import Policy
from scrimmage.policies.snapshots import rebuild


def load_policy(path: str | Path, role: str | None = None, *, gene: int | None = None, best: bool = False) -> Policy:
    """The policy in a checkpoint, or in a run's newest good one, on the CPU.

    `gene` picks one of EPO's genes, and `best` the fittest policy that ES has had.
    """
    return Policy(load_network(path, role, gene=gene, best=best))


def load_network(path: str | Path, role: str | None = None, *, gene: int | None = None, best: bool = False) -> Network:
    """The torch module behind `load_policy`, with the same arguments. A bot with one role needs no `role`."""
    snapshots = read_bot(Path(path), gene=gene, best=best)  # by role
    if role is None:
        if len(snapshots) > 1:
            raise UserError(f"{path} has several roles. Give role as one of: {', '.join(snapshots)}.")
        role = next(iter(snapshots))
    if role not in snapshots:
        raise UserError(f"{path} has no role {role!r}. {suggestion(role, snapshots)}")
    return rebuild(snapshots[role])

"""Loads trained policies."""

from pathlib import Path

from scrimmage.core.errors import UserError, suggestion
from scrimmage.league.players import read_bot
from scrimmage.policies.network import Network
from scrimmage.policies.policy import Policy


def load_policy(path: str | Path, role: str | None = None, *, gene: int | None = None, best: bool = False) -> Policy:
    """The policy in a checkpoint, or in a run's newest good one, on the CPU.

    `gene` picks one of EPO's genes, and `best` the fittest policy that ES has had.
    """
    return Policy(load_network(path, role, gene=gene, best=best))


def load_network(path: str | Path, role: str | None = None, *, gene: int | None = None, best: bool = False) -> Network:
    roles = read_bot(Path(path), gene=gene, best=best)
    if role is None and len(roles) > 1:
        raise UserError(f"{path} has several roles. Give role as one of: {', '.join(roles)}.")
    if role is not None and role not in roles:
        raise UserError(f"{path} has no role {role!r}. {suggestion(role, roles)}")
    return Network.from_snapshot(roles[role or next(iter(roles))])

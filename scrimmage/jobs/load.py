"""Loads trained policies."""

from pathlib import Path

from scrimmage.checkpoints.trust import trusting
from scrimmage.core.errors import UserError, suggestion
from scrimmage.league.players import SavedBot, read_bot
from scrimmage.policies.network import Network
from scrimmage.policies.policy import Policy
from scrimmage.policies.snapshots import rebuild


def load_policy(
    path: str | Path, role: str | None = None, *, gene: int | None = None, best: bool = False, trust: bool = False
) -> Policy:
    """The policy in a checkpoint, or in a run's newest good one, on the CPU.

    `gene` picks one of EPO's genes, and `best` the fittest policy that ES has had.
    `trust` lets a run from elsewhere build its network with code of its own.
    """
    with trusting(trust):
        return Policy(network_of(read_bot(Path(path), gene=gene, best=best), role))


def network_of(bot: SavedBot, role: str | None) -> Network:
    """The torch module of one role. A bot with one role needs no `role`."""
    path = bot.checkpoint and bot.checkpoint.path
    if role is None:
        if len(bot.networks) > 1:
            raise UserError(f"{path} has several roles. Give role as one of: {', '.join(bot.networks)}.")
        role = next(iter(bot.networks))
    if role not in bot.networks:
        raise UserError(f"{path} has no role {role!r}. {suggestion(role, bot.networks)}")
    return rebuild(bot.networks[role])

"""Loads trained policies."""

from pathlib import Path

from scrimmage.checkpoints.store import find_checkpoint
from scrimmage.errors import UserError, suggestion
from scrimmage.policies.network import Network
from scrimmage.policies.policy import Policy


def load_policy(path: str | Path, role: str | None = None) -> Policy:
    """The policy in a checkpoint, or in a run's newest good one, on the CPU."""
    roles = find_checkpoint(Path(path), "policy").read("policy")
    if role is None and len(roles) > 1:
        raise UserError(f"{path} has several roles. Pass role= with one of: {', '.join(roles)}.")
    if role is not None and role not in roles:
        raise UserError(f"{path} has no role {role!r}. {suggestion(role, roles)}")
    return Policy(Network.from_snapshot(roles[role or next(iter(roles))]))

"""Reads a checkpoint for a resume, and refuses a change of the config or the game that its weights cannot follow."""

import logging
import math
from typing import NamedTuple

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.store import CheckpointStore
from scrimmage.config.run import RunConfig
from scrimmage.core.columns import CRITIC_OBS
from scrimmage.core.errors import UserError
from scrimmage.core.mirrors import Mirror
from scrimmage.core.schema import changed_paths, join_key, lookup
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import State
from scrimmage.games.masks import MASK_KEYS
from scrimmage.learners.foreign_teacher import teacher_from
from scrimmage.learners.kinds import LearnerConfig
from scrimmage.learners.teacher import Teacher
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.image_layout import find_images
from scrimmage.policies.network import Network
from scrimmage.training.ram import leaves_pending_steps_out
from scrimmage.training.saved_config import config_of

log = logging.getLogger(__name__)

# A module may move, since loading its weights checks that it still fits.
_FREE_POLICY_KEYS = {"initial_std", "module", "scaled_values", "image_body"}  # the last is checked by its effect
_WAY_FORWARD = "Keep it as it was saved, or train into a new run folder, with warm_start.bot set to this one."


class Saved(NamedTuple):
    """What a run goes on from."""

    parts: dict[str, State]
    snapshots: dict[str, State]
    teachers: dict[str, Teacher]  # by role. They are built as they were saved, whatever the config says by now


def read_saved(
    checkpoint: Checkpoint, store: CheckpointStore, config: RunConfig, spec: GameSpec, networks: dict[str, Network]
) -> Saved:
    """All that the checkpoint holds, if this config and this game can go on from it."""
    trainable = {
        role: {name: tuple(each.shape) for name, each in network.named_parameters() if each.requires_grad}
        for role, network in networks.items()
    }
    with checkpoint.explaining_migration_errors():
        _check_weights_can_follow(checkpoint, config, spec)
        names = checkpoint.parts
        if leaves_pending_steps_out(config, spec, checkpoint.manifest.pending_steps):
            log.warning("The checkpoint's pending steps are too many for the memory, and are left out.")
            names.remove("pending")
        parts = {name: checkpoint.read(name, trainable) for name in names}
        learners = parts["training"]["learners"]
        teachers = {role: teacher_from(each["teacher"]) for role, each in learners.items() if each.get("teacher")}
        return Saved(parts, store.read_snapshots(checkpoint), teachers)


def _check_weights_can_follow(checkpoint: Checkpoint, config: RunConfig, spec: GameSpec) -> None:
    """Raise UserError, with the first change that stands in the way."""
    saved = checkpoint.read("policy")
    saved_config = config_of(checkpoint)
    if saved.keys() != spec.roles.keys():
        raise UserError(
            f"The checkpoint has the roles {list(saved)}, and the game has {list(spec.roles)}. {_WAY_FORWARD}"
        )
    for name, role in spec.roles.items():
        saved_role = RoleSpec.from_json(saved[name]["role"])
        if not role.fits(saved_role):
            why = _why_the_spaces_differ(saved_config, config)
            if config.game.masks != "off" and any(part.name in MASK_KEYS for part in saved_role.obs.parts):
                why += 'Its action mask was an input. To keep it so, set game.masks = "off". '
            raise UserError(f"The saved policy takes {saved_role}, but the game now has {role}. {why}{_WAY_FORWARD}")
        _check_learner(saved_config.learner_of(name), config.learner_of(name))
        saved_policy = PolicyConfig.model_validate(saved[name]["config"])
        _check_policy(saved_policy, config.policy_of(name))
        if find_images(saved_role.obs, saved_policy) != find_images(role.obs, config.policy_of(name)):
            raise UserError(
                f"The saved weights cannot follow a change in how images are read. Keep policy.image_body = "
                f'"{saved_config.policy_of(name).image_body}", and the type and bounds of the images. {_WAY_FORWARD}'
            )
        if "mirror" in saved[name] and Mirror.model_validate(saved[name]["mirror"]) != role.mirror:
            raise UserError(f"game.mirror has changed, and it is part of the saved policy. {_WAY_FORWARD}")
        if moments := saved[name].get("critic_obs_moments"):
            was = len(moments["mean"])
            now = math.prod(role.extra_columns[CRITIC_OBS].shape)
            if was != now:
                raise UserError(f"The saved critic reads {was} numbers of {CRITIC_OBS}, not {now}. {_WAY_FORWARD}")


def _why_the_spaces_differ(was: RunConfig, now: RunConfig) -> str:
    """A sentence on the cause, or nothing if the game is not the built-in one."""
    if was.game.built_in is None or now.game.built_in is None:
        return ""
    return now.game.built_in.explain_new_spaces(was.recipe.stages.built_in, now.recipe.stages.built_in)


def _check_learner(was: LearnerConfig, now: LearnerConfig) -> None:
    if was.kind != now.kind and {was.kind, now.kind} != {"ppo", "a2c"}:
        raise UserError(
            f"learner.kind was {was.kind} and is now {now.kind}, which a resume cannot follow. {_WAY_FORWARD}"
        )
    if getattr(was, "genome", None) != getattr(now, "genome", None):
        raise UserError(
            f"The saved genes cannot follow a new learner.population, gene_size or conditioning. {_WAY_FORWARD}"
        )


def _check_policy(was: PolicyConfig, now: PolicyConfig) -> None:
    old = was.model_dump()
    new = now.model_dump()
    for path in changed_paths(old, new):
        if path[0] not in _FREE_POLICY_KEYS:
            raise UserError(
                f"policy.{join_key(path)} was {lookup(old, path)} and is now {lookup(new, path)}, "
                f"which the saved weights cannot follow. {_WAY_FORWARD}"
            )

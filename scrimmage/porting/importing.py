"""Makes a run folder from another trainer's checkpoint."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scrimmage.checkpoints.lock import locked
from scrimmage.config.layers import Layer, combine
from scrimmage.config.run import RunConfig
from scrimmage.controller.saving import load_parts, save_parts
from scrimmage.core.errors import UserError
from scrimmage.core.peer_keys import SPELLINGS
from scrimmage.core.schema import split_key
from scrimmage.core.spaces import ActionSpace, GameSpec, ObsSpace, RoleSpec
from scrimmage.core.state import State
from scrimmage.games.roles import DEFAULT_ROLE
from scrimmage.porting.peer_bot import PeerBot
from scrimmage.porting.peers import read_peer
from scrimmage.training.build import build_controller
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.saver import Saver

log = logging.getLogger(__name__)

_LOOKUP_ACTIONS = 90
_USUAL_BINS = (3, 3, 3, 3, 3, 2, 2, 2)


class UsualView(NamedTuple):
    """What is assumed of a bot whose trainer has a game of its own."""

    game: State  # for [game]; empty if the bot's observation is unknown
    says: Callable[[RunConfig], str]  # tells the user what was assumed, or what is missing


# From the trainer's name, the number of the bot's inputs, and the user's keys.
FindView = Callable[[str, int, Mapping[str, Any]], UsualView]


def import_bot(
    path: Path, out: Path, head: str | None, bins: Sequence[int], overrides: Mapping[str, Any], find_view: FindView
) -> State:
    """Make the run folder `out`, and return a summary of what was imported, and of what was assumed."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} is not an empty folder. Give --out a new one.")
    bot = read_peer(path)
    if bot.critic and bot.critic.widths[1:-1] and bot.critic.has_norms != bot.actor.has_norms:
        log.warning("Only one of the policy and the critic has layer norms, so training starts a new critic.")
        bot.critic = None
    role = RoleSpec(ObsSpace.vector(bot.inputs), _actions(bot, head, tuple(bins)))
    view = find_view(bot.trainer, bot.inputs, overrides) if bot.trainer else None
    if view and role.action != ActionSpace.discrete(_LOOKUP_ACTIONS) and not any(map(_is_of_the_game, overrides)):
        view = UsualView({}, lambda config: "unknown, as it has its own actions. Name them and its observation")
    if view and not view.game and not bot.trunk and not any(map(_is_of_the_game, overrides)):
        log.warning("If this bot has a SHARED_HEAD.lt, it is missing. Put it beside the policy, and import it again.")
    own = Layer(_config_of(bot, role) | ({"game": view.game} if view and view.game else {}), Path.cwd(), out.name)
    config = combine([own], overrides)
    _check_overrides(config, combine([own]), role)
    _save_as_run(bot, role, config, out)

    learner = own.values["learner"]
    rates = [f"learner.{key} = {value}" for key, value in learner.items() if key.endswith("lr")]
    others = [f"learner.{key} = {value}" for key, value in learner.items() if not key.endswith("lr")]
    policy = config.policy
    layers = f"{policy.hidden}, shared, then {policy.actor_hidden}" if bot.trunk else str(policy.hidden)
    assumed = (
        "is assumed, as the files do not say. For another, import into a new folder with --set policy.activation=..."
    )
    return {
        "from": str(bot.source),
        "run": str(out),
        "steps": bot.steps,
        "spaces": str(role),
        "hidden": layers + (", with layer norms" if policy.layer_norm else ""),
        "activation": policy.activation + ("" if "policy.activation" in overrides else f" {assumed}"),
        "critic": "imported" if bot.critic else "none; training starts a new one",
        "optimizer": "imported" if bot.actor.adam else "new",
        "rates": ", ".join(rates) or "the defaults",
        "settings": (", ".join(others) or "the defaults") + "; copy yours across, with your rewards",
        "observations": "standardised, as its trainer did" if bot.obs_statistics else "raw",
        **({"view": view.says(config)} if view else {}),
        "next": f"scrimmage resume {out}" if config.game.factory else f"scrimmage train YOUR_CONFIG --run-dir {out}",
    }


def _is_of_the_game(key: str) -> bool:
    return split_key(key)[0] == "game"


def _save_as_run(bot: PeerBot, role: RoleSpec, config: RunConfig, out: Path) -> None:
    """Write the run. A new controller's state is filled with the bot's, so that the checkpoint is like any other."""
    on_the_cpu = config.model_copy(update={"device": "cpu", "bf16": False, "league": None, "evaluation": None})
    controller = build_controller(on_the_cpu, GameSpec({DEFAULT_ROLE: role}, 1, 1))
    parts = save_parts(controller, with_buffer=False, with_pending=False)
    _fill(parts["policy"][DEFAULT_ROLE], parts["training"], bot)
    load_parts(controller, parts, {})
    if bot.critic is None:
        controller.networks[DEFAULT_ROLE].drop_critic()
    with locked(out):
        folder = RunFolder(out)
        folder.begin(None, config)
        settings = config.checkpoint.model_copy(update={"save_pending": False})
        saver = Saver(controller, folder, settings, config.model_dump(mode="json"), None, is_saved=False)
        saver.save_last("import", {})


def _actions(bot: PeerBot, head: str | None, bins: tuple[int, ...]) -> ActionSpace:
    """The bot's action space. The file says only how many outputs there are; `head` and `bins` are the user's flags."""
    outputs = bot.actor.widths[-1]
    if outputs == 1:
        raise UserError(f"{bot.source} has one output, so it is a critic. Give the policy's file.")
    possible = _possible_heads(bot, bins or _USUAL_BINS)
    if not head and bins:
        head = "multi_discrete"
    elif not head and (len(possible) == 1 or outputs == _LOOKUP_ACTIONS):
        head = possible[0]
    if head not in possible:
        problem = f"cannot be {head}" if head else "may mean several things, and the file does not say which"
        raise UserError(
            f"The policy's {outputs} outputs {problem}. Pass {' or '.join(f'--head {each}' for each in possible)}; "
            f"or --bins, with the size of each choice, which add up to {outputs}."
        )
    if head == "discrete":
        return ActionSpace.discrete(outputs)
    if head == "continuous":
        width = outputs // 2  # a mean and a spread for each
        return ActionSpace("continuous", (width,), (), (-1.0,) * width, (1.0,) * width)
    bins = bins or _USUAL_BINS
    return ActionSpace("multi_discrete", (len(bins),), bins, (0,) * len(bins))


def _possible_heads(bot: PeerBot, bins: tuple[int, ...]) -> list[str]:
    if bot.actor.has_two_heads:
        return ["continuous"]
    outputs = bot.actor.widths[-1]
    heads = ["discrete"]
    if bot.trainer:  # the C++ trainers have no other head
        return heads
    if outputs == sum(bins):
        heads.append("multi_discrete")
    if outputs % 2 == 0:
        heads.append("continuous")
    return heads


def _config_of(bot: PeerBot, role: RoleSpec) -> State:
    policy: State = {"hidden": bot.actor.widths[1:-1], "layer_norm": bot.actor.has_norms, "scaled_values": True}
    if bot.trunk:
        policy |= {"shared_trunk": True, "hidden": bot.trunk.widths[1:], "actor_hidden": policy["hidden"]}
        policy["critic_hidden"] = (bot.critic or bot.actor).widths[1:-1]
    elif bot.critic and bot.critic.widths[1:-1] != policy["hidden"]:
        policy["critic_hidden"] = bot.critic.widths[1:-1]
    if role.action.kind == "continuous":
        policy["continuous"] = "squashed_gaussian" if bot.actor.has_two_heads else "tanh_gaussian"
    if bot.obs_statistics:
        policy["obs_clip"] = bot.obs_statistics.clip
    learner = _learner_settings(bot)
    if adam := bot.actor.adam:  # the optimisers have the rates as they were last, after any change
        learner.pop("critic_lr", None)
        learner["lr"] = adam.lr
        if adam.weight_decay:
            learner |= {"optimizer": "adamw", "weight_decay": adam.weight_decay}
    if bot.critic and bot.critic.adam and not (adam and adam.lr == bot.critic.adam.lr):
        learner["critic_lr"] = bot.critic.adam.lr
    return {"policy": policy, "learner": learner}


def _learner_settings(bot: PeerBot) -> State:
    """The [learner] keys that the bot's wandb_config gives. The others there describe its old machine."""
    learner = {}
    for ours, theirs, _ in SPELLINGS:
        table, _, key = ours.partition(".")
        if table != "learner" or key == "slice_size" or bot.settings.get(theirs) is None:
            continue
        key = "lr" if key == "actor_lr" else key
        try:
            combine([], {f"learner.{key}": bot.settings[theirs]})
            learner[key] = bot.settings[theirs]
        except UserError as error:
            log.warning("%s in the bot's wandb_config is left out: %s", theirs, error)
    return learner


def _check_overrides(config: RunConfig, plain: RunConfig, role: RoleSpec) -> None:
    free = {"activation", "std_range", "scaled_values"}
    if (
        config.learner.kind not in ("ppo", "a2c")
        or config.roles
        or config.warm_start
        or config.policy.model_dump(exclude=free) != plain.policy.model_dump(exclude=free)
    ):
        raise UserError(
            "An import keeps the bot's network and statistics, and trains it with PPO or A2C. "
            "Import it as it is, and then set warm_start.bot to it."
        )
    if config.game.has_source:
        for seats in config.recipe.for_judging().probe().roles.values():
            if not seats.fits(role):
                raise UserError(
                    f"The bot takes {role}, but this game has {seats}. Give the game that it was trained on."
                )


def _fill(policy: State, training: State, bot: PeerBot) -> None:
    """Put the bot's weights, moments and statistics into a new run's parts."""
    moments = training["learners"][DEFAULT_ROLE]["moments"]
    for part, mlp in (("trunk", bot.trunk), ("actor", bot.actor), ("critic", bot.critic)):
        if mlp is None:
            continue
        names = [name for name in policy["weights"] if name.startswith(f"{part}.")]
        policy["weights"] |= dict(zip(names, mlp.arrays, strict=True))
        if adam := mlp.adam:
            for name, first, second in zip(names, adam.first_moments, adam.second_moments, strict=True):
                arrays = {"step": np.array(adam.step, np.float32), "exp_avg": first, "exp_avg_sq": second}
                moments[name] = {"rule": "adam", "arrays": arrays}

    # The statistics get the bot's step count as their weight, so that further training changes them slowly.
    count = np.array([max(bot.steps, 1)], np.int64)
    if bot.return_std:
        policy["return_moments"] = {"count": count, "mean": np.zeros(1), "variance": np.array([bot.return_std**2])}
    if bot.obs_statistics:
        mean, std, _ = bot.obs_statistics
        policy["obs_moments"] = {"count": count, "mean": mean, "variance": np.maximum(std**2 - 1e-8, 0)}
    policy["version"] = 1
    training["role_steps"] = {DEFAULT_ROLE: bot.steps}
    training["schedule_steps"] = bot.steps

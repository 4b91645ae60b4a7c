"""From a config to a session, new or resumed."""

import logging
from functools import partial

from scrimmage.config.layers import combine, to_toml
from scrimmage.config.run import RunConfig
from scrimmage.controller.agent_controller import AgentController
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.lineups import draw_seed
from scrimmage.core.spaces import GameSpec, RoleSpec
from scrimmage.core.state import State, make_generator
from scrimmage.league.league import League
from scrimmage.league.players import Players
from scrimmage.learners.base import Learner
from scrimmage.learners.config import GradientConfig
from scrimmage.learners.gradient import PolicyGradient
from scrimmage.learners.kinds import genome_of, make_learner
from scrimmage.metrics.sinks import RunFacts, TensorBoard, Wandb
from scrimmage.policies.config import PolicyConfig
from scrimmage.policies.devices import choose_device
from scrimmage.policies.network import Network
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.controls import Controls
from scrimmage.training.evaluator import Evaluator
from scrimmage.training.matches import check_opposing_teams
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.saver import Saver
from scrimmage.training.session import Session
from scrimmage.training.starting import Start, stored_layer
from scrimmage.training.warm_start import Donor

log = logging.getLogger(__name__)

_FREE_POLICY_KEYS = {
    "initial_std",
    "module",
    "scaled_values",
}  # a module may move; loading its weights checks that it fits


def build_session(start: Start, spec: GameSpec, games: int, controls: Controls, *, can_replay: bool) -> Session:
    """Nothing on the disk changes until the session has collected its first step."""
    config, checkpoint = start.config, start.checkpoint
    donor = Donor(config.warm_start) if config.warm_start and checkpoint is None else None
    controller = build_controller(config, spec, games, can_replay=can_replay, donor=donor)
    folder = RunFolder(start.run_dir)
    evaluator = Evaluator(config.evaluation, config.recipe, spec) if config.evaluation else None
    if checkpoint is not None:
        parts = {part: checkpoint.read(part) for part in checkpoint.parts}
        _check_weights_can_follow(parts["policy"], combine([stored_layer(checkpoint)]), config, spec)
        if "league" in parts and not config.league:
            log.warning("The league is off, so new checkpoints will hold neither its pool nor its ratings.")
        controller.load_state_dict(parts, folder.store.read_snapshots(checkpoint))
    start.announce()
    controller.start(can_replay=can_replay)
    saver = Saver(controller, folder, config.checkpoint, config.model_dump(mode="json"), checkpoint)
    begin = partial(folder.begin, checkpoint, to_toml(config), start.changes())
    latest = checkpoint.manifest.metrics if checkpoint else {}
    session = Session(controller, folder, saver, controls, config.total_steps, begin, latest, evaluator)
    session.callbacks += load_callbacks(config.callbacks)
    facts = RunFacts(
        folder.path, saver.run_id, config.model_dump(mode="json"), to_toml(config), int(latest.get("steps") or 0)
    )
    session.sinks += [Wandb(config.wandb, facts)] if config.wandb else []
    session.sinks += [TensorBoard(config.tensorboard, facts)] if config.tensorboard else []
    return session


def build_controller(
    config: RunConfig, spec: GameSpec, games: int, *, can_replay: bool, donor: Donor | None = None
) -> AgentController:
    for name in config.roles.keys() - spec.roles.keys():
        raise UserError(
            f"[roles.{name}] is not a role of this game. {suggestion(name, spec.roles)} "
            f"Or list its agents in roles.{name}.agents."
        )
    league = None
    if config.league or (config.evaluation and config.evaluation.opponents):
        check_opposing_teams(spec, "[league]" if config.league else "evaluation.opponents")
    if config.league:
        league = League(
            config.league, Players(spec, choose_device(config.device)), make_generator(config.seed, "league")
        )
    return AgentController(
        spec,
        games,
        {role: _build_learner(config, spec, role, donor) for role in spec.roles},
        config.game.shared_values,
        league=league,
        seed=config.seed,
        replay_ticks=config.checkpoint.replay_ticks if can_replay and config.checkpoint.save_pending else 0,
        max_failures=config.coordinator.max_failures,
    )


def _build_learner(config: RunConfig, spec: GameSpec, role: str, donor: Donor | None) -> Learner:
    device, settings = choose_device(config.device, bf16=config.bf16), config.learner_of(role)
    seed = draw_seed(make_generator(config.seed, f"weights of {role}"))
    network = Network(spec.roles[role], config.policy_of(role), seed, bf16=config.bf16, genome=genome_of(settings))
    teacher = donor.give_to(network, role, can_distill=isinstance(settings, GradientConfig)) if donor else None
    rng = make_generator(config.seed, f"learner of {role}")
    learner = make_learner(settings, network.to(device), spec, rng, config.learning_threads)
    if config.warm_start and isinstance(learner, PolicyGradient):
        learner.learn_from(teacher, config.warm_start.kl_weight)
    return learner


def _check_weights_can_follow(saved: State, saved_config: RunConfig, config: RunConfig, spec: GameSpec) -> None:
    way_forward = "Keep it as it was saved, or train into a new run folder, with warm_start.bot set to this one."
    if saved.keys() != spec.roles.keys():
        raise UserError(
            f"The checkpoint has the roles {list(saved)}, and the game has {list(spec.roles)}. {way_forward}"
        )
    for name, role in spec.roles.items():
        if not role.fits(before := RoleSpec.from_json(saved[name]["role"])):
            raise UserError(f"The saved policy takes {before}, but the game now has {role}. {way_forward}")
        was, now = saved_config.learner_of(name), config.learner_of(name)
        if was.kind != now.kind and {was.kind, now.kind} != {"ppo", "a2c"}:
            raise UserError(
                f"learner.kind was {was.kind} and is now {now.kind}, which a resume cannot follow. {way_forward}"
            )
        if genome_of(was) != genome_of(now):
            raise UserError(
                f"The saved genes cannot follow a new learner.population, gene_size or conditioning. {way_forward}"
            )
        old, new = PolicyConfig.model_validate(saved[name]["config"]), config.policy_of(name)
        for key in PolicyConfig.model_fields.keys() - _FREE_POLICY_KEYS:
            if getattr(old, key) != getattr(new, key):
                raise UserError(
                    f"policy.{key} was {getattr(old, key)} and is now {getattr(new, key)}, "
                    f"which the saved weights cannot follow. {way_forward}"
                )

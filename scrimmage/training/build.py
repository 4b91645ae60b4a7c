"""From a config to a session, new or resumed."""

import logging
from functools import partial

import torch

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.checkpoints.trust import check_names, check_networks
from scrimmage.config.layers import to_toml
from scrimmage.config.run import RunConfig
from scrimmage.controller.agent_controller import AgentController
from scrimmage.controller.collector import Safeguards
from scrimmage.controller.saving import load_parts
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.lineups import draw_seed
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import State, make_generator
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.settings import tf32_products, torch_defaults
from scrimmage.league.league import League
from scrimmage.league.players import Players
from scrimmage.learners.base import Learner, Setup
from scrimmage.learners.gradient import GradientLearner
from scrimmage.learners.kinds import learner_class
from scrimmage.metrics.sinks import RunFacts, Sink, TensorBoard, Wandb
from scrimmage.policies.network import Network
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.controls import Controls
from scrimmage.training.device_choice import choose_device
from scrimmage.training.evaluator import Evaluator
from scrimmage.training.matches import check_opposing_teams
from scrimmage.training.memory import explaining_a_full_gpu
from scrimmage.training.resumable import check_weights_can_follow
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.saver import Saver
from scrimmage.training.session import Session
from scrimmage.training.starting import Start
from scrimmage.training.warm_start import Donor

log = logging.getLogger(__name__)


@torch_defaults()  # the game has been imported, and may have changed them
def build_session(start: Start, spec: GameSpec, games: int, controls: Controls, *, can_replay: bool) -> Session:
    """Nothing on the disk changes until the session has collected its first step."""
    config = start.config
    checkpoint = start.checkpoint
    folder = RunFolder(start.run_dir)
    donor = Donor(config.warm_start) if config.warm_start and checkpoint is None else None
    networks = _build_networks(config, spec)
    choice = choose_device(config, networks.values())
    with explaining_a_full_gpu(config):
        controller = _assemble(config, spec, games, networks, choice.device, can_replay=can_replay, donor=donor)
        displaced = _resume(controller, checkpoint, config, folder) if checkpoint else 0
    evaluator = Evaluator(config.evaluation, config.recipe, spec, config.coordinator) if config.evaluation else None
    start.announce()
    choice.announce()
    controller.start(can_replay=can_replay, displaced=displaced)

    saver = Saver(controller, folder, config.checkpoint, config.model_dump(mode="json"), checkpoint)
    begin = partial(folder.begin, checkpoint, config, start.changes())
    latest = checkpoint.manifest.metrics if checkpoint else {}
    session = Session(controller, folder, saver, controls, config.total_steps, begin, latest, evaluator)
    session.surroundings.append(explaining_a_full_gpu(config))
    if is_cuda(choice.device):
        session.surroundings.append(tf32_products(config.tf32))
    session.callbacks += load_callbacks(config.callbacks)
    logged_steps = int(latest.get("steps") or 0)
    facts = RunFacts(folder.path, saver.run_id, config.model_dump(mode="json"), to_toml(config), logged_steps)
    session.sinks += _open_sinks(config, facts)
    return session


def build_controller(config: RunConfig, spec: GameSpec, games: int, *, can_replay: bool) -> AgentController:
    """A new controller with no session around it, and no warm start."""
    networks = _build_networks(config, spec)
    device = choose_device(config, networks.values()).device
    return _assemble(config, spec, games, networks, device, can_replay=can_replay, donor=None)


def _build_networks(config: RunConfig, spec: GameSpec) -> dict[str, Network]:
    """A new one for each role, on the CPU."""
    for name in config.roles.keys() - spec.roles.keys():
        raise UserError(
            f"[roles.{name}] is not a role of this game. {suggestion(name, spec.roles)} "
            f"Or list its agents in roles.{name}.agents."
        )
    networks = {}
    for role, role_spec in spec.roles.items():
        settings = config.learner_of(role)
        seed = draw_seed(make_generator(config.seed, f"weights of {role}"))
        kind = learner_class(settings.kind)
        networks[role] = kind.make_network(settings, role_spec, config.policy_of(role), seed, bf16=config.bf16)
        networks[role].check()
    return networks


def _assemble(
    config: RunConfig,
    spec: GameSpec,
    games: int,
    networks: dict[str, Network],
    device: torch.device,
    *,
    can_replay: bool,
    donor: Donor | None,
) -> AgentController:
    """The controller, with a learner for each network and the league, if there is one."""
    if config.league or (config.evaluation and config.evaluation.opponents):
        check_opposing_teams(spec, "[league]" if config.league else "evaluation.opponents")
    was_told = config.game.rocket_league is not None or config.game.masks != "auto"
    if not was_told and any(role.masked for role in spec.roles.values()):
        log.info('The game gives action masks, and they are obeyed. To ignore them, set game.masks = "off".')
    league = None
    if config.league:
        players = Players(spec, device)
        league = League(config.league, players, make_generator(config.seed, "league"))
    learners = {role: _build_learner(config, spec, role, networks[role], device, donor) for role in spec.roles}
    replay_ticks = config.checkpoint.replay_ticks if can_replay and config.checkpoint.save_pending else 0
    safeguards = Safeguards(replay_ticks, config.coordinator.max_failures, config.game.outlier_factor)
    return AgentController(spec, games, learners, league, config.game.shared_values, config.seed, safeguards)


def _build_learner(
    config: RunConfig, spec: GameSpec, role: str, network: Network, device: torch.device, donor: Donor | None
) -> Learner:
    settings = config.learner_of(role)
    kind = learner_class(settings.kind)
    teacher = donor.give_to(network, role, can_distill=issubclass(kind, GradientLearner)) if donor else None
    setup = Setup(spec, make_generator(config.seed, f"learner of {role}"), config.learning_threads)
    learner = kind(settings, network.to(device), setup)
    if config.warm_start and isinstance(learner, GradientLearner):
        learner.learn_from(teacher, config.warm_start.kl_weight)
    return learner


def _resume(controller: AgentController, checkpoint: Checkpoint, config: RunConfig, folder: RunFolder) -> int:
    """Returns how many of the checkpoint's open episodes have no game any more."""
    with checkpoint.explaining_migration_errors():
        check_weights_can_follow(checkpoint, config, controller.spec)
        trainable = {
            role: {name: tuple(each.shape) for name, each in network.named_parameters() if each.requires_grad}
            for role, network in controller.networks.items()
        }
        parts = {part: checkpoint.read(part, trainable) for part in checkpoint.parts}
        if "league" in parts and not config.league:
            log.warning("The league is off, so new checkpoints will hold neither its pool nor its ratings.")
        snapshots = folder.store.read_snapshots(checkpoint)
        _check_stored_code(parts["training"], snapshots if config.league else {}, checkpoint)
        return load_parts(controller, parts, snapshots)


def _check_stored_code(training: State, snapshots: State, checkpoint: Checkpoint) -> None:
    """Past opponents and teachers are built by the code that they name, whatever the config says by now."""
    check_networks(snapshots, checkpoint)
    for learner in training["learners"].values():
        if teacher := learner.get("teacher"):
            check_networks(teacher, checkpoint)
            if isinstance(teacher["inputs"], str):
                check_names({"warm_start.inputs": teacher["inputs"]}, checkpoint, checkpoint.locator)


def _open_sinks(config: RunConfig, facts: RunFacts) -> list[Sink]:
    sinks: list[Sink] = []
    if config.wandb:
        sinks.append(Wandb(config.wandb, facts))
    if config.tensorboard:
        sinks.append(TensorBoard(config.tensorboard, facts))
    return sinks

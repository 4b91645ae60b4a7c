"""From a config to a session, new or resumed."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import torch

from scrimmage.checkpoints.format import STAGES
from scrimmage.config.layers import to_toml
from scrimmage.config.run import RunConfig
from scrimmage.controller.agent_controller import AgentController
from scrimmage.controller.base import Parts
from scrimmage.controller.collector import Safeguards
from scrimmage.controller.saving import load_parts
from scrimmage.controller.vector.controller import VectorController
from scrimmage.controller.vector.game import VectorGame
from scrimmage.core.errors import UserError, suggestion
from scrimmage.core.lineups import draw_seed
from scrimmage.core.schedules import lowest
from scrimmage.core.spaces import GameSpec
from scrimmage.core.state import make_generator
from scrimmage.devices import graphs
from scrimmage.devices.cuda import is_cuda
from scrimmage.devices.settings import cpu_threads, repeatable_convolutions, seeded, tf32_products, torch_defaults
from scrimmage.games.factory import GameRecipe
from scrimmage.games.generators import global_generators_restored
from scrimmage.league.league import League
from scrimmage.league.players import Players, read_teacher
from scrimmage.learners.base import Learner, Setup
from scrimmage.learners.factory import learner_class
from scrimmage.learners.foreign_teacher import ForeignTeacher
from scrimmage.learners.teacher import Teacher
from scrimmage.metrics.part_costs import PartCosts
from scrimmage.metrics.sinks import RunFacts, Sink, TensorBoard, Wandb
from scrimmage.policies.network import Network
from scrimmage.training.callbacks import load_callbacks
from scrimmage.training.changes import changes_since
from scrimmage.training.controls import Controls
from scrimmage.training.device_choice import choose_device
from scrimmage.training.evaluator import Evaluator
from scrimmage.training.gpu_errors import explaining_a_full_gpu
from scrimmage.training.layout import choose_layout
from scrimmage.training.matches import check_opposing_teams
from scrimmage.training.placement import Placement, choose_placement, games_on_a_card
from scrimmage.training.reporter import Reporter
from scrimmage.training.resumable import Saved, read_saved
from scrimmage.training.run_folder import RunFolder
from scrimmage.training.saver import Saver
from scrimmage.training.session import Session
from scrimmage.training.stage_metrics import StageMetrics
from scrimmage.training.stages import Stages, follow_changes
from scrimmage.training.starting import Start
from scrimmage.training.views import PART as VIEWS
from scrimmage.training.views import built_in_views
from scrimmage.training.warm_start import warm_start

log = logging.getLogger(__name__)

_IMITATION_STEPS = 1_000_000


@torch_defaults()  # the game has been imported, and may have changed them
def build_session(
    start: Start,
    spec: GameSpec,
    controls: Controls,
    own_recipe: GameRecipe | None = None,
    callbacks: Sequence[Any] = (),
) -> Session[Any]:
    """Build a new or resumed session. Nothing on the disk changes until it has collected its first step.

    `spec` and `own_recipe` are those of the game by itself, before opponents add their views.
    """
    config = start.config
    checkpoint = start.checkpoint
    folder = RunFolder(start.run_dir)
    own_recipe = own_recipe or config.recipe
    own_spec = spec
    donor = read_teacher(config.warm_start.bot) if config.warm_start and checkpoint is None else None
    views = built_in_views().of_run(config, own_recipe, spec, checkpoint, donor)
    recipe = views.recipe
    if recipe != own_recipe:
        spec = recipe.probe()
    networks = _build_networks(config, spec, is_new=checkpoint is None)
    if checkpoint is None:
        parts, snapshots, teachers = Saved({}, {}, warm_start(config, views, networks))
    else:
        parts, snapshots, teachers = read_saved(checkpoint, folder.store, config, spec, networks)
    choice = choose_device(config, networks.values(), partial(games_on_a_card, config, recipe, spec))
    placement = choose_placement(config, recipe, spec, choice.device, start.pending_steps)
    config = placement.config
    evaluator = Evaluator(config.evaluation, own_recipe, own_spec, config.coordinator) if config.evaluation else None

    with ExitStack() as on_failure, explaining_a_full_gpu(config):
        assembled = _assemble(placement, recipe, spec, networks, choice.device, teachers, views.idle_opponents)
        controller: AgentController | VectorController
        if placement.is_vector:
            game = on_failure.enter_context(_vector_game(recipe, spec, placement.games, choice.device))
            controller = VectorController(assembled, game)
        else:
            controller = AgentController(assembled)
        stages = Stages(config, controller, parts.get(STAGES)) if config.stages else None
        displaced = 0  # open episodes that have no game any more
        if checkpoint:
            with checkpoint.explaining_migration_errors():
                displaced = load_parts(controller, parts, snapshots)
        latest = checkpoint.manifest.metrics if checkpoint else {}
        stage_metrics = StageMetrics(config, spec, controller.stage, latest, has_callbacks=bool(callbacks))
        changes = changes_since(checkpoint, config)
        start._replace(config=config).announce(spec, changes)
        if checkpoint:
            follow_changes(controller, stages, checkpoint, config, changes)
        choice.announce()
        placement.announce()
        workers_act = False
        if isinstance(controller, VectorController):
            controller.start()
        else:
            if config.coordinator.kind == "local":
                layout = choose_layout(config, spec, networks.values())
                layout.announce()
                workers_act = layout.workers_act
            controller.start(can_replay=config.coordinator.kind != "ray", displaced=displaced, lends_games=workers_act)
        closes_the_game = on_failure.pop_all()

    saver = Saver(controller, folder, config.checkpoint, config.model_dump(mode="json"), checkpoint)
    # What is turned off is carried along, so that a later resume can turn it on again.
    for name, owner in (("league", controller.league), (STAGES, stages)):
        if owner is None and name in parts:
            saver.more_parts[name] = parts[name].copy
    if controller.league is None:
        saver.carried_snapshots = snapshots
    if views.has_views:
        saver.more_parts[VIEWS] = views.state_dict
    keeps_best = config.checkpoint.keep_best > 0
    reporter = Reporter(controller, folder, controls, latest, evaluator, stages, saves_evaluated=keeps_best)
    reporter.listeners.append(PartCosts())
    reporter.callbacks += load_callbacks([*config.callbacks, *callbacks])
    reporter.sinks += _open_sinks(config, folder, saver.run_id, int(latest.get("steps") or 0))
    if stages:
        saver.more_parts[STAGES] = stages.state_dict
        reporter.checks.append(stage_metrics)

    begin = partial(folder.begin, checkpoint, config, changes)
    session = Session(controller, recipe, saver, reporter, stages, controls, config.total_steps, begin)
    if workers_act:
        session.saved_workers = parts.get("workers", {})
    session.contexts += [closes_the_game, explaining_a_full_gpu(config), graphs.allowed(config.graphs)]
    if is_cuda(choice.device):
        session.contexts += [tf32_products(config.tf32), repeatable_convolutions()]
    return session


def build_controller(config: RunConfig, spec: GameSpec) -> AgentController:
    """A new controller for one game, with no session around it and no warm start."""
    networks = _build_networks(config, spec)
    device = choose_device(config, networks.values(), lambda: 0).device
    return AgentController(_assemble(Placement(False, 1, config), config.recipe, spec, networks, device, {}, ()))


@contextmanager
def _vector_game(recipe: GameRecipe, spec: GameSpec, games: int, device: torch.device) -> Iterator[VectorGame]:
    """Open a vector game. Its steps seed this process's generators, so those are restored afterwards."""
    with global_generators_restored(), seeded(0, device), closing(VectorGame.open(recipe, spec, games, device)) as game:
        yield game


@cpu_threads(1)  # orthogonal weights would else be rounded by the number of cores
def _build_networks(config: RunConfig, spec: GameSpec, *, is_new: bool = True) -> dict[str, Network]:
    """A new network for each role, on the CPU."""
    for name in config.roles.keys() - spec.roles.keys():
        raise UserError(
            f"[roles.{name}] is not a role of this game. {suggestion(name, spec.roles)} "
            f"Or list its agents in roles.{name}.agents."
        )
    networks = {}
    for role, role_spec in spec.roles.items():
        settings = config.learner_of(role)
        seed = draw_seed(make_generator(config.seed, f"weights of {role}"))
        kind = _learner_class(config, role)
        networks[role] = kind.make_network(settings, role_spec, config.policy_of(role), seed, bf16=config.bf16)
        networks[role].check(is_new=is_new)
        if networks[role].state_columns:
            _check_can_train_memory(config, role)
    return networks


def _check_can_train_memory(config: RunConfig, role: str) -> None:
    for staged in config.at_each_stage():
        settings = staged.learner_of(role)
        if "recurrent" in settings.policy_keys_it_lacks:
            raise UserError(
                f'policy.module has a state, which does not work with learner.kind = "{settings.kind}". '
                'Use "ppo" or "a2c".'
            )
        if lowest(getattr(settings, "top_advantages", 1)) < 1:
            raise UserError(
                "A policy with memory learns from whole sequences, so it cannot leave steps out. "
                "Set learner.top_advantages = 1, also in the stages."
            )


def _learner_class(config: RunConfig, role: str) -> type[Learner]:
    """The role's learner class. A user's subclass also checks the settings of every stage, before the run begins."""
    settings = config.learner_of(role)
    key = "learner" if settings == config.learner else f"roles.{role}.learner"
    found = learner_class(settings, key)
    if getattr(settings, "factory", None):
        for number, stage in enumerate(config.stages, 1):
            learner_class(config.at_stage(number).learner_of(role), f"stages.{stage}.set.{key}")
    return found


def _assemble(
    placement: Placement,
    recipe: GameRecipe,
    spec: GameSpec,
    networks: dict[str, Network],
    device: torch.device,
    teachers: dict[str, Teacher],
    idle_opponents: Collection[str],
) -> Parts:
    """What a controller is made of, with a learner for each network and the league, if there is one."""
    config = placement.config
    if config.key_with_opponents:
        check_opposing_teams(spec, config.key_with_opponents)
    was_told = config.game.built_in is not None or config.game.masks != "auto"
    if not was_told and any(role.masked for role in spec.roles.values()):
        log.info('The game gives action masks, and they are obeyed. To ignore them, set game.masks = "off".')
    league = None
    if config.league:
        players = Players(spec, device)
        league = League(config.league, players, make_generator(config.seed, "league"), idle_opponents)
    learners = {
        role: _build_learner(placement, spec, role, network.to(device), teachers.get(role))
        for role, network in networks.items()
    }
    can_replay = config.checkpoint.save_pending and config.coordinator.kind != "ray"
    replay_ticks = config.checkpoint.replay_ticks if can_replay else 0
    if recipe.views:  # the game also stops for its guests, and the log has those ticks too
        stages = range(len(recipe.stages.games))
        replay_ticks *= math.ceil(max(built_in_views().ticks_per_action(recipe, stage) for stage in stages))
    safeguards = Safeguards(replay_ticks, config.coordinator.max_failures, config.game.outlier_factor)
    return Parts(spec, placement.games, learners, league, recipe.stages.values, config.seed, safeguards)


def _build_learner(
    placement: Placement, spec: GameSpec, role: str, network: Network, teacher: Teacher | None
) -> Learner:
    config = placement.config
    settings = config.learner_of(role)
    rng = make_generator(config.seed, f"learner of {role}")
    teacher_weight = config.warm_start.kl_weight if config.warm_start else 0.0
    imitation_steps = config.warm_start.imitation_steps if config.warm_start else 0
    if imitation_steps is None:
        imitation_steps = _IMITATION_STEPS if isinstance(teacher, ForeignTeacher) else 0
    setup = Setup(spec, rng, config.learning_threads, teacher, teacher_weight, imitation_steps, placement.is_vector)
    return learner_class(settings)(settings, network, setup)


def _open_sinks(config: RunConfig, folder: RunFolder, run_id: str, logged_steps: int) -> list[Sink]:
    if not (config.wandb or config.tensorboard):
        return []
    facts = RunFacts(folder.path, run_id, config.model_dump(mode="json"), to_toml(config), logged_steps)
    sinks: list[Sink] = []
    if config.wandb:
        sinks.append(Wandb(config.wandb, facts))
    if config.tensorboard:
        sinks.append(TensorBoard(config.tensorboard, facts))
    return sinks

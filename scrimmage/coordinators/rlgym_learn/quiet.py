"""rlgym-learn's coordinator without its terminal, which in a hosted run belongs to Scrimmage's live view.

rlgym-learn prints and reads keys in the middle of three methods, with no switch. They are overridden here by their
working parts alone, so compare them with the originals before admitting a new version of rlgym-learn.
"""

import multiprocessing
import secrets
from collections.abc import Callable
from typing import Any

from rlgym_learn import LearningCoordinator
from rlgym_learn.env_processing import env_process

from scrimmage.coordinators.rlgym_learn.driver import Infos, Observations, SessionDriver
from scrimmage.coordinators.rlgym_learn.gate import GatedProcessInterface


class QuietProcessInterface(GatedProcessInterface):
    """Starts rlgym-learn's game processes with no messages and no progress bar."""

    def init_processes(
        self,
        n_processes: int,
        spawn_delay: float | None = None,
        render: bool = False,
        render_delay: float | None = None,
    ) -> Any:
        """Start the processes, and wait until each has built its env. A hosted run uses no delay and no rendering."""
        can_fork = "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
        self.n_procs = n_processes
        self.processes = []
        for index in range(n_processes):
            env_id = secrets.randbits(128)
            arguments = (
                env_id,
                self.rust_env_process_interface.get_new_parent_socket(env_id),
                self.build_env_fn,
                self.serde_type_config,
                self.flinks_folder,
                self.seed + index,
                False,  # render
                None,  # render_delay
                self.recalculate_agent_id_every_step,
            )
            process = context.Process(target=env_process, args=arguments, daemon=True)
            process.start()
            self.processes.append((process, env_id))
        return self.rust_env_process_interface.init_processes(self.processes)


class QuietCoordinator(LearningCoordinator):
    """A LearningCoordinator that prints nothing, reads no keys, and hands itself to its controller.

    `config` is a `LearningCoordinatorConfigModel`. `timeout` is how many seconds a game may take to reply.
    """

    def __init__(self, build_env: Callable[[], Any], controller: SessionDriver, config: Any, timeout: float) -> None:
        # The base class's __init__ is left out, since it prints the key hints.
        self.config = config
        self.agent_controller: SessionDriver = controller
        self.cumulative_timesteps = 0
        self.env_process_interface = QuietProcessInterface(
            build_env,
            config.base_config.serde_types,
            config.process_config.min_frac_process_responses_per_collection,
            config.base_config.flinks_folder,
            config.base_config.shm_buffer_size,
            config.base_config.random_seed,
            config.process_config.recalculate_agent_id_every_step,
        )
        self.env_process_interface.init_processes(config.process_config.n_proc)
        controller.take_charge(self, config.base_config, timeout)

    def start(self) -> None:
        """Run the session to its end. An error is raised once the session has saved and the games are closed."""
        try:
            self._exchange_messages()
        except BaseException as error:
            self.agent_controller.hold_error(error)
        try:
            self.agent_controller.cleanup()  # first, as the last save may ask the games for their state
        finally:
            self.env_process_interface.cleanup()  # type: ignore[no-untyped-call]

    def _exchange_messages(self) -> None:
        controller = self.agent_controller
        processes = self.env_process_interface
        observations: Observations = {}
        infos: Infos = {}
        while True:
            _, closes, observations, timesteps, infos, spaces = processes.collect_env_responses(observations, infos)
            controller.handle_env_closes(closes)
            controller.process_timestep_data(timesteps)
            controller.set_space_types(spaces)
            replacements, actions = controller.get_env_actions(observations, infos)
            is_over = self.config.base_config.timestep_limit == 0  # so the controller ends the run
            if is_over or not (actions or replacements):
                return
            if actions:
                processes.send_env_actions(actions)
            if replacements:
                processes.add_processes(replacements)

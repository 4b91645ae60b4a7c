"""What runs in each Ray actor: a collector, with the user's code around it."""

import copy
from typing import Any

from scrimmage.coordinators.collectors.collector import CollectRequest, OwnCollector
from scrimmage.coordinators.ray.job import Job, unpack_code
from scrimmage.coordinators.ray.messages import CollectResult
from scrimmage.core.errors import UserError
from scrimmage.core.packages import import_extra
from scrimmage.core.state import State
from scrimmage.games.factory import GameRecipe
from scrimmage.games.processes import collect_garbage_less


class RemoteCollector:
    """Opens the job's games on this node, and answers the trainer's requests."""

    def __init__(self, job: Job) -> None:
        self._job = job
        unpack_code(job.code)
        recipe = GameRecipe.model_validate_json(job.recipe_json)
        spec = recipe.probe()
        if spec != job.spec:
            raise UserError(f"The game there has {spec}, and here {job.spec}. Install the same packages on each node.")
        self._games = recipe.open(job.games)
        shared = recipe.stages.values(0)
        self._own = OwnCollector(job.spec, self._games, job.games, shared, job.recordings, job.safeguards, _fetch)
        self._own.seed(job.seed)
        collect_garbage_less()

    def collect(self, request: CollectRequest) -> CollectResult:
        played = self._own.play(request)
        rollouts = {role: self._own.collector.take_rollout(role) for role in self._job.spec.roles}
        return CollectResult(rollouts, *played)

    def close(self) -> None:
        self._games.close()


def _fetch(stored: Any) -> State:
    description: State = copy.deepcopy(import_extra("ray", "ray").get(stored))  # Ray's arrays are read-only
    return description

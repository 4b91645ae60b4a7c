"""Builds rlgym-learn's settings from an env, so that a script need not spell them out."""

import pickle
import tempfile
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from rlgym_learn import BaseConfigModel, LearningCoordinatorConfigModel, ProcessConfigModel, SerdeTypesModel
from rlgym_learn.pyany_serde import PyAnySerdeType as Serde

from scrimmage.config.layers import combine, read_layer
from scrimmage.config.run import RunConfig
from scrimmage.core.errors import UserError
from scrimmage.games.adapters.base import COLUMNS_KEY
from scrimmage.games.adapters.choosing import adapt
from scrimmage.games.adapters.rlgym import RLGymAdapter
from scrimmage.games.generators import global_generators_restored
from scrimmage.games.masks import MASK_KEY
from scrimmage.games.native_spaces import read_action_space

_NUMPY_TYPES = {np.dtype(code) for code in ("i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")}
_ROOM_TO_GROW = 8  # later episodes may have more agents than the first


def serde_types(build_env: Callable[[], Any]) -> Any:
    """A `SerdeTypesModel` for this env: fast types where they are safe, and pickling for the rest."""
    serdes, _ = _examine(build_env)
    return serdes


def rlgym_learn_config(
    build_env: Callable[[], Any],
    config: str | Path | Mapping[str, Any] | RunConfig | None = None,
    run_dir: str | Path = "runs/default",
    processes: int = 8,
) -> Any:
    """A whole `LearningCoordinatorConfigModel`: serde types, a buffer that fits, and a private flinks folder."""
    if not isinstance(config, RunConfig):
        config = combine([read_layer(config or {})])
    serdes, message_bytes = _examine(build_env)
    return coordinator_config(serdes, message_bytes * _ROOM_TO_GROW, config, run_dir, processes)


def coordinator_config(serdes: Any, message_bytes: int, config: RunConfig, run_dir: str | Path, processes: int) -> Any:
    """A `LearningCoordinatorConfigModel` whose shared memory has room for messages of `message_bytes`."""
    base: Any = BaseConfigModel(
        serde_types=serdes,
        random_seed=config.seed % 2**31,
        shm_buffer_size=message_bytes + 2**16,
        flinks_folder=str(Path(tempfile.gettempdir(), f"scrimmage-{uuid.uuid4().hex}")),
    )
    return LearningCoordinatorConfigModel(
        base_config=base,
        process_config=ProcessConfigModel(n_proc=processes),
        agent_controller_config=config,
        agent_controller_save_folder=str(run_dir),
    )


def _examine(build_env: Callable[[], Any]) -> tuple[Any, int]:
    """Build and reset one env. Returns its `SerdeTypesModel`, and the bytes in its first observations."""
    with global_generators_restored(), closing(adapt(build_env())) as adapter:
        if not isinstance(adapter, RLGymAdapter):
            raise UserError(
                'rlgym-learn runs RLGym envs only. For others, train with coordinator.kind = "rlgym_learn".'
            )
        frame = adapter.reset(0)
        spaces = [read_action_space(adapter.spaces(agent)[1]) for agent in frame.obs]
        shared_info = getattr(adapter.env, "shared_info", None)
    actions = [space.to_game(np.zeros((1, space.width), space.dtype)) for space in spaces]
    if frame.masks:  # rlgym-learn 2.0 misreads its first message if it is asked to send any of `shared_info` back
        raise UserError(
            f"rlgym-learn cannot send the action masks in shared_info. Put each under {MASK_KEY!r} in a dict "
            'observation, or use scrimmage.train with coordinator.kind = "rlgym_learn".'
        )
    if frame.columns:
        raise UserError(
            f"rlgym-learn cannot send the {COLUMNS_KEY} in shared_info. "
            'Use scrimmage.train with coordinator.kind = "rlgym_learn".'
        )
    agents_are_strings = all(type(agent) is str for agent in frame.obs)
    serdes: Any = SerdeTypesModel(
        agent_id_serde_type=Serde.STRING() if agents_are_strings else Serde.PICKLE(),
        obs_serde_type=_array_serde(frame.obs.values()),
        action_serde_type=_array_serde(actions),
        reward_serde_type=Serde.FLOAT(),
        obs_space_serde_type=Serde.PICKLE(),
        action_space_serde_type=Serde.PICKLE(),
        shared_info_setter_serde_type=Serde.PICKLE() if isinstance(shared_info, dict) else None,
    )
    message_bytes = sum(len(pickle.dumps(obs)) for obs in frame.obs.values())
    return serdes, message_bytes


def _array_serde(examples: Iterable[Any]) -> Any:
    """The fast NUMPY serde if the examples are safe for it and of one dtype, or else PICKLE."""
    dtypes = set()
    for example in examples:
        if not _is_safe(example):
            return Serde.PICKLE()
        dtypes.add(example.dtype)
    if len(dtypes) > 1:
        return Serde.PICKLE()
    return Serde.NUMPY(dtypes.pop().type)


def _is_safe(example: Any) -> bool:
    """The NUMPY serde silently scrambles an array that is not in C order, which only a vector is sure to be."""
    if not isinstance(example, np.ndarray) or example.dtype not in _NUMPY_TYPES:
        return False
    return example.squeeze().ndim <= 1 and example.flags.c_contiguous

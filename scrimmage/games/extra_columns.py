"""The columns that an env gives beside its observations. Those in its first frame are the ones that it declares."""

import logging
from collections.abc import Mapping

import numpy as np

from scrimmage.core.columns import CRITIC_OBS, Column, Columns, Layout, check_name
from scrimmage.core.errors import UserError
from scrimmage.core.notices import warn_once
from scrimmage.games.adapters.base import COLUMNS_KEY, Agent, Frame
from scrimmage.games.rows import RowWriter

log = logging.getLogger(__name__)


def read_columns(agent: Agent, frame: Frame) -> Layout:
    """One agent's columns. An agent that is absent from the frame is judged by one that is there."""
    example = agent if agent in frame.obs else next(iter(frame.obs), None)
    values = _values_of(example, frame)
    for name in values:
        check_name(name)
    return {name: Column(value.shape) for name, value in values.items()}


def write_columns(writer: RowWriter, agent: Agent, frame: Frame, *, is_needed: bool) -> None:
    """Fill in the writer's next row. A seat that does not act may go without its columns, which are then 0."""
    declared = writer.role.extra_columns
    values = _values_of(agent, frame)
    if values or is_needed:
        shapes = {name: value.shape for name, value in values.items()}
        expected = {name: column.shape for name, column in declared.items()}
        if shapes != expected:
            raise UserError(
                f"Seat {agent!r} has {COLUMNS_KEY} of the shapes {shapes}, but at the first reset its role had "
                f"{expected}. Give the same columns with every observation, from the reset on."
            )
    elif CRITIC_OBS in declared and frame.truncated.get(agent):
        warn_once(log, f"The game gives no {CRITIC_OBS} when time runs out, so a central critic misjudges that moment.")
    for name in declared:
        writer.columns[name][writer.rows] = values.get(name, 0)


def _values_of(agent: Agent, frame: Frame) -> Columns:
    """One agent's columns in the frame, as float32 arrays by name."""
    by_agent = frame.columns
    if not isinstance(by_agent, Mapping) or not all(isinstance(own, Mapping) for own in by_agent.values()):
        raise UserError(
            f'The game\'s {COLUMNS_KEY} should hold a dict for each agent, such as {{"height": 0.5}}, '
            f"but it is {by_agent!r}."
        )
    values = {}
    for name, value in by_agent.get(agent, {}).items():
        try:
            values[name] = np.asarray(value, np.float32)
        except (TypeError, ValueError):
            raise UserError(f"The column {name!r} of seat {agent!r} is {value!r}. Give a number or an array.") from None
    return values

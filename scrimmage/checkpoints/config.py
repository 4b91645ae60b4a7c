"""The [checkpoint] table."""

from typing import Annotated

from pydantic import Field

from scrimmage.core.settings import Count, Mark, Settings, Text


class CheckpointConfig(Settings):
    """When to save and what to keep. A checkpoint stays if any rule keeps it."""

    every_steps: Count = Field(1_000_000, ge=0, description="Save at each multiple of this many steps. 0 is off.")
    every_seconds: float = Field(300.0, ge=0, description="Save when the last save is this old. 0 is off.")
    # These are KEPT, so that a line that is lost from config.toml cannot delete checkpoints.
    keep_last: Annotated[int, Mark.KEPT] = Field(5, ge=1, description="Keep this many of the newest checkpoints.")
    keep_history: Annotated[bool, Mark.KEPT] = Field(
        True, description="Keep older checkpoints too, ever more sparsely with age."
    )
    keep_every_steps: Annotated[Count | None, Mark.KEPT] = Field(
        None, ge=1, description="Keep the first in each stretch of this many steps."
    )
    keep_best: Annotated[int, Mark.KEPT] = Field(
        0, ge=0, description="Keep this many checkpoints with the highest `best_metric`."
    )
    best_metric: Annotated[Text, Mark.KEPT] = Field(
        "episode_return", description="A key of `metrics.jsonl`. A leading `-` means lowest."
    )
    save_buffer: bool = Field(True, description="Save the experience buffer's steps from earlier iterations.")
    save_pending: bool = Field(True, description="Save the steps not yet learned from, and the open episodes.")
    replay_ticks: Count = Field(
        10_000, ge=0, description="The longest open episode that a resume replays. A saved state has no such limit."
    )

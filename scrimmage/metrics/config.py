"""The [wandb] and [tensorboard] tables."""

from typing import Annotated, Literal

from pydantic import Field

from scrimmage.core.settings import AnyCase, Settings, Text


class WandbConfig(Settings):
    """Send the metrics and the config to Weights & Biases. The table's presence turns this on."""

    project: Text = Field("scrimmage", description="The project.")
    entity: Text | None = Field(None, description="The team. By default, your own.")
    name: Text | None = Field(None, description="The run's name. By default, its folder's.")
    group: Text | None = Field(None, description="A group of runs.")
    tags: list[Text] = Field([], description="Tags for the run.")
    mode: Annotated[Literal["online", "offline"], AnyCase] | None = Field(
        None, description="`offline` keeps the data for `wandb sync`. By default, as wandb is set up."
    )


class TensorBoardConfig(Settings):
    """Write the metrics and the config to the run's `tensorboard` folder. The table's presence turns this on."""

    flush_seconds: float = Field(10.0, gt=0, description="How long a point may wait before it is written.")

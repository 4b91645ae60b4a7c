"""Says what a new `total_steps` does to a run's schedules and stages."""

from collections.abc import Iterator
from typing import Any

from scrimmage.checkpoints.format import Checkpoint
from scrimmage.config.run import RunConfig
from scrimmage.config.shares import has_a_share, in_steps, timed_values
from scrimmage.core.schedules import is_a_list_of_points, value_at
from scrimmage.core.schema import join_key, leaves, lookup


def effects_of_a_new_total(before: RunConfig, after: RunConfig, checkpoint: Checkpoint) -> Iterator[str]:
    """A line for each key that moves, and one for the rest. The run goes on from this checkpoint."""
    if before.total_steps == after.total_steps:
        return
    steps = checkpoint.manifest.steps
    entered = checkpoint.entered_stages
    number = after.stage_number(entered)
    old = before.at_stage(before.stage_number(entered)).model_dump(mode="json")
    new = after.at_stage(number).model_dump(mode="json", exclude={"stages"})
    if after.warm_start and not _has_a_teacher(checkpoint):
        del new["warm_start"]  # its schedule weighs the teacher's loss term
    unmoved = []
    for path, points in timed_values(new):
        key = join_key(path)
        now = _value_at(steps, points, after)
        end, _ = in_steps(points, after.total_steps)[-1]
        if has_a_share(points):
            was = _value_at(steps, lookup(old, path), before)
            yield f"{key} moves with total_steps. Its value now: {was} -> {now}. It ends at {end:,} steps."
        else:
            unmoved.append(f"{key} (stays at {now})" if end <= steps else f"{key} (ends at {end:,})")
    if unmoved:
        yield f"These are in steps, and do not move with total_steps: {', '.join(unmoved)}."

    written_stages = after.model_dump(mode="json")["stages"]
    for index, (name, stage) in enumerate(after.stages.items()):
        is_entered = index < number
        if has_a_share(written_stages[name]["at_steps"]):
            old_stage = before.stages.get(name)
            was = f"{old_stage.at_steps:,}" if old_stage and old_stage.at_steps else "none"
            note = " The run has entered that stage, and does not go back." if is_entered else ""
            yield f"stages.{name}.at_steps moves with total_steps: {was} -> {stage.at_steps:,}.{note}"
        elif stage.at_steps and not is_entered:
            yield f"stages.{name}.at_steps is in steps, and does not move with total_steps. It is {stage.at_steps:,}."
        for path, value in () if is_entered else leaves(stage.set, ("stages", name, "set")):
            if is_a_list_of_points(value) and has_a_share(value):
                yield f"{join_key(path)} moves with total_steps."


def _has_a_teacher(checkpoint: Checkpoint) -> bool:
    return any(learner.get("teacher") for learner in checkpoint.read("training")["learners"].values())


def _value_at(steps: int, written: Any, config: RunConfig) -> str:
    if is_a_list_of_points(written):
        points = tuple((step, float(value)) for step, value in in_steps(written, config.total_steps))
        return f"{value_at(points, steps):.6g}"
    return "none" if written is None else str(written)

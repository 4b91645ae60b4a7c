"""The league's anchor through a run. Its rating is 0 and is not logged, and a resume may choose another anchor."""

import json
import math
import re
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from scrimmage.core.state import State
from scrimmage.jobs.report.curves import Curve, join

_NAME = r'("(?:[^"\\]|\\.)*")'  # a JSON string
_ANCHOR_CHANGE = re.compile(rf"league\.anchor: {_NAME} -> {_NAME}")


class Anchor(NamedTuple):
    """An opponent that was the anchor after the step `start`, up to and including the step `end`."""

    name: str
    start: float
    end: float


def anchors_of(changes: list[State], newest: str | None) -> list[Anchor]:
    """The run's anchors in order. `newest` is the config's, which counts only if no change names an anchor."""
    anchors = []
    start = -math.inf
    for change in changes:
        for match in filter(None, map(_ANCHOR_CHANGE.fullmatch, change["changes"])):
            with suppress(ValueError):  # a damaged line
                old, newest = map(json.loads, match.groups())
                anchors.append(Anchor(old, start, change["steps"]))
                start = change["steps"]
    return anchors if newest is None else [*anchors, Anchor(str(newest), start, math.inf)]


def with_anchors(curves: dict[str, Curve], anchors: list[Anchor]) -> dict[str, Curve]:
    """The curves, in which each opponent's rating is 0 while it was the anchor."""
    if "league/rating" not in curves:
        return curves
    rated_steps = curves["league/rating"].steps
    curves = dict(curves)
    for anchor in anchors:
        metric = f"league/rating_of/{anchor.name}"
        by_team_size = [name for name in curves if re.fullmatch(rf"{re.escape(metric)}(/\d+v\d+)?", name)]
        for name in by_team_size or [metric]:
            # An opponent with a logged rating was not yet the anchor, even if the record of that change is lost.
            logged = curves[name].steps if name in curves else np.empty(0)
            start = logged[logged <= anchor.end].max(initial=anchor.start)
            steps = rated_steps[(rated_steps > start) & (rated_steps <= anchor.end)]
            if len(steps):
                zeros = Curve(steps, np.zeros(len(steps)))
                for key in (name, f"{name}_std"):
                    curves[key] = join([curves[key], zeros]) if key in curves else zeros
    return curves

"""Packs a recording for the viewer that the replay page and the scouting page share."""

from base64 import b64encode
from pathlib import Path

import numpy as np

from scrimmage.core.state import Array, State
from scrimmage.rocket_league.physics import geometry
from scrimmage.rocket_league.tools.recording import Recording

TEMPLATES = Path(__file__).with_name("templates")

_TICKS_A_FRAME = 8  # a game with shorter actions is thinned to this, and the viewer glides between frames
_PAUSE_TICKS = 180  # between a goal and the next kickoff
_AXIS_SCALE = 127  # a unit vector, as bytes


def three_js() -> str:
    """The parts of three.js that the viewer uses, with its licence. tools/bundle_three.py makes this file."""
    return (TEMPLATES / "three.min.js").read_text("utf-8")


def field() -> State:
    """The arena's measures."""
    pads = zip(geometry.pad_positions().tolist(), geometry.is_big_pad().tolist(), strict=True)
    measures = ("SIDE_WALL", "BACK_WALL", "BACK_OF_NET", "CEILING", "CORNER", "RAMP_HEIGHT", "GOAL_HEIGHT", "GOAL_POST")
    return {name: getattr(geometry, name) for name in measures} | {"PADS": [[x, y, big] for (x, y, _), big in pads]}


def packed(recording: Recording, frames: range | None = None) -> State:
    """These frames, by default all, as templates/recording.js reads them."""
    state = recording.state
    frames = frames or range(len(state.ticks))
    shown = _thinned(recording, frames)
    ticks = _running_ticks(recording)
    ticks -= ticks[frames.start]
    slots = np.flatnonzero(state.present[frames.start])

    def of_cars(values: Array) -> Array:
        return values[shown][:, slots]

    is_a_match = bool(state.clock.any())
    goals = [frame for frame in recording.goal_frames if frame in frames]
    columns = {
        "tick": _column(ticks[shown], "Int32"),
        "isStart": _column(state.ticks[shown] == 0, "Int8"),
        "clock": _column(_clock(recording)[shown], "Int32"),
        "ball": _column(state.ball_position[shown], "Int16"),
        "emptyPads": _column(np.packbits(state.pad_timers[shown] > 0, axis=1, bitorder="little"), "Uint8"),
        "position": _column(of_cars(state.position), "Int16"),
        "forward": _column(of_cars(state.forward) * _AXIS_SCALE, "Int8"),
        "up": _column(of_cars(state.up) * _AXIS_SCALE, "Int8"),
        "boost": _column(of_cars(state.boost), "Int8"),
        "isBoosting": _column(of_cars(state.is_boosting), "Int8"),
        "isDemolished": _column(of_cars(~state.is_alive), "Int8"),
        "value": _column(recording.values[shown], "Float32"),
    }
    return {
        "home": recording.home,
        "teams": state.team[slots].tolist(),
        "ballRadius": float(state.ball_radius[frames.start]),
        "isMatch": is_a_match,
        "scoreBefore": state.score[frames.start].astype(int).tolist(),
        "goals": [{"tick": int(ticks[frame]), "team": recording.scorer(frame)} for frame in goals],
        "columns": columns,
    }


def _running_ticks(recording: Recording) -> Array:
    """[frames]: ticks since the episode began. The state's own begin again at each kickoff."""
    steps = np.diff(recording.state.ticks, prepend=0)
    steps[[rally.start for rally in recording.rallies[1:]]] = _PAUSE_TICKS
    ticks: Array = steps.cumsum()
    return ticks


def _clock(recording: Recording) -> Array:
    """[frames]: the seconds left. In overtime, -1 minus the seconds of it that have been played."""
    state = recording.state
    steps = np.diff(state.ticks, prepend=0).clip(min=0)
    played = (steps * state.is_overtime).cumsum() // geometry.TICKS_PER_SECOND
    return np.where(state.is_overtime > 0, -1 - played, np.ceil(state.clock))


def _thinned(recording: Recording, frames: range) -> Array:
    """The frames to show. The ends of each rally are always among them."""
    periods = recording.state.ticks // _TICKS_A_FRAME
    is_shown = np.diff(periods, prepend=-1) != 0
    ends = [end for rally in (*recording.rallies, frames) for end in (rally[0], rally[-1])]
    is_shown[[*ends, *recording.goal_frames]] = True
    return np.flatnonzero(is_shown[frames.start : frames.stop]) + frames.start


def _column(values: Array, kind: str) -> State:
    """A row for each frame, as the bytes of a JavaScript array of this kind."""
    dtype = np.dtype(kind.lower()).newbyteorder("<")
    if dtype.kind != "f":
        values = values.astype(np.float64).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"kind": kind, "width": values[0].size, "bytes": b64encode(values.astype(dtype).tobytes()).decode()}

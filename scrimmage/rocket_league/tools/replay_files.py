"""Reads the moments of one Rocket League replay, with subtr-actor."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.parts.starts.replay_states import MOST_CARS, STATE, teams_code
from scrimmage.rocket_league.physics import geometry
from scrimmage.rocket_league.physics.geometry import angles_of, length

FRAMES_PER_SECOND = 10  # enough to see every jump and pickup
MOST_BYTES = 50_000_000

_BODY = 15  # position, nose, roof, velocity and spin
_CAR = _BODY + 5  # and boost, the counters of flips, jumps and double jumps, and who has demolished it
_SPIN_UNITS = 100  # to a radian per second
_OTHER_SHAPES = re.compile(
    r"hoops|shattershot|labs_|throwback|ko_|bb_|^arc_p$|^neotokyo_p$|^wasteland_(night_)?p$", re.I
)
# A replay lists the names of its objects as plain text. These show rules, items or a ball that the standard game lacks.
_OTHER_MODE = re.compile(rb"GameInfo_(?!(?:Soccar|Season|Tutorial)\.)(\w+)\.GameInfo\.")
_ITEMS = re.compile(rb"Archetypes\.(?:SpecialPickups|Mutators)\.")
_OTHER_BALL = re.compile(rb"Archetypes\.Ball\.(?!Ball_(?:Default|Training|Trajectory|Anniversary|WorldCup)\b)(\w+)")
_COMMON_NAMES = {"Ball_God": "Heatseeker", "GodBall": "Heatseeker", "Items": "Rumble"}
_LEAST_FRAMES_IN_FLIGHT = 100
_FRAMES_OF_A_FALL = 3
_GRAVITY_TOLERANCE = 0.15  # replays of the standard game measure from 615 to 680
_SECOND_JUMP_SECONDS = 1.45  # from leaving the ground
_PICKUP_REACH = 450  # how far a car may be from a pad when its new boost shows
_LOWEST_BALL = 85  # a puck lies lower


class UnusableReplayError(Exception):
    """Its message says why, and goes after the file's name."""


class _Bodies(NamedTuple):
    """Each is [frames, ..., 3]."""

    position: Array
    forward: Array
    up: Array
    velocity: Array
    spin: Array

    @classmethod
    def of(cls, columns: Array) -> "_Bodies":
        position, forward, up, velocity, spin = np.split(columns[..., :_BODY], 5, axis=-1)
        return cls(position, forward, up, velocity, spin / _SPIN_UNITS)


def states_in(replay: Path, every_seconds: float) -> Array:
    """The replay's moments in which the ball is in play, as an array of `STATE`."""
    if replay.stat().st_size > MOST_BYTES:
        raise UnusableReplayError(f"it is over {MOST_BYTES // 10**6} MB, far more than any match")
    try:
        _check_mode(replay.read_bytes())
    except OSError as error:
        raise UnusableReplayError(f"it cannot be read ({error.strerror})") from None
    facts, frames = _parse(replay)
    teams = np.repeat([0, 1], [len(facts["team_zero"]), len(facts["team_one"])])
    seconds = frames[:, 0]
    ball = _Bodies.of(frames[:, 1:])
    columns = frames[:, 1 + _BODY :].reshape(len(frames), len(teams), _CAR)
    cars = _Bodies.of(columns)
    boost = columns[..., _BODY] * (100 / 255)
    is_there = cars.position.any(axis=2)
    _check_is_soccar(facts, ball, cars)
    _check_gravity(seconds, ball)

    is_demolished = columns[..., -1] >= 0
    sizes = np.stack([is_there[:, teams == team].sum(axis=1) for team in (0, 1)], axis=1)
    is_usable = _is_in_play(ball) & np.isfinite(frames).all(axis=1) & ~is_demolished.any(axis=1)
    is_usable &= _is_a_whole_game(sizes, is_usable) & (_is_on_the_field(cars.position) | ~is_there).all(axis=1)
    usable = np.flatnonzero(is_usable)
    chosen = usable[:: max(round(every_seconds * FRAMES_PER_SECOND), 1)]
    if not len(chosen):
        raise UnusableReplayError("it has no moment of play with teams of one to three cars")

    motion = np.stack([cars.position, cars.velocity, cars.spin, angles_of(cars.forward, cars.up)], axis=2)
    by_car = {
        "cars": motion,
        "boost": boost.round(),
        "has_flip": _has_flip(seconds, cars, columns[..., _BODY + 1 : -1]),
    }
    # The cars that are there go to the front, blue's first.
    order = np.argsort(~is_there[chosen], axis=1, kind="stable")[:, :MOST_CARS]
    is_kept = is_there[chosen[:, None], order]
    states = np.zeros(len(chosen), STATE)
    states["teams"] = [teams_code(blue, orange) for blue, orange in sizes[chosen].tolist()]
    states["ball"] = np.stack([ball.position, ball.velocity, ball.spin], axis=1)[chosen]
    states["pad_timers"] = _pad_timers(seconds, ball, cars, boost)[chosen]
    for name, values in by_car.items():
        states[name][:, : order.shape[1]][is_kept] = values[chosen[:, None], order][is_kept]
    return states


def _parse(replay: Path) -> tuple[dict[str, Any], Array]:
    """The replay's metadata, and its frames: the time, the ball, and each player's car."""
    import subtr_actor

    try:
        about, frames = subtr_actor.get_ndarray_with_info_from_replay_filepath(
            replay,
            global_feature_adders=["CurrentTime", "BallRigidBodyBasis"],
            player_feature_adders=["PlayerRigidBodyBasis", "PlayerBoost", "PlayerJump", "PlayerDemolishedBy"],
            fps=FRAMES_PER_SECOND,
        )
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # a panic in the parser is no Exception
        if "player columns changed" in str(error):
            raise UnusableReplayError("a player joined in the middle, which subtr-actor cannot follow") from None
        reason = " ".join(str(error).split())[:100]
        raise UnusableReplayError(f"it is damaged, or of a version that subtr-actor cannot read ({reason})") from None
    facts = about["replay_meta"]
    if not len(frames) or not facts["team_zero"] + facts["team_one"]:
        raise UnusableReplayError("it has no frames, or no players")
    return facts, frames


def _check_mode(data: bytes) -> None:
    """Refuse other modes by their objects' names. Many use the standard field, and the header does not name them."""
    if found := _OTHER_MODE.search(data) or _OTHER_BALL.search(data):
        name = found[1].decode()
        raise UnusableReplayError(
            f"it has another mode or ball than the standard game: {_COMMON_NAMES.get(name, name)}"
        )
    if _ITEMS.search(data):
        raise UnusableReplayError("it has items or extra rules, as Rumble does")


def _check_gravity(seconds: Array, ball: _Bodies) -> None:
    """Refuse another gravity, by how the ball falls in free flight. It stands still between a replay's updates."""
    x, y, z = np.abs(ball.position.T)
    has_moved = np.diff(ball.position, axis=0, prepend=ball.position[:1]).any(axis=1)
    flies = has_moved & (x < 3500) & (y < 4500) & (z > 250) & (z < 1800)
    earlier = np.flatnonzero(flies[:-_FRAMES_OF_A_FALL] & flies[_FRAMES_OF_A_FALL:])
    if len(earlier) < _LEAST_FRAMES_IN_FLIGHT:
        return
    later = earlier + _FRAMES_OF_A_FALL
    gravity = np.median((ball.velocity[earlier, 2] - ball.velocity[later, 2]) / (seconds[later] - seconds[earlier]))
    factor = gravity / geometry.GRAVITY
    if abs(factor - 1) > _GRAVITY_TOLERANCE:
        raise UnusableReplayError(f"its ball falls with {factor:.1f} times the standard gravity")


def _check_is_soccar(facts: dict[str, Any], ball: _Bodies, cars: _Bodies) -> None:
    arena = str(dict(facts["all_headers"]).get("MapName"))
    if _OTHER_SHAPES.search(arena):
        raise UnusableReplayError(f"it was played on {arena}, which does not have the standard shape")
    heights = ball.position[:, 2][ball.position[:, 2] > 0]
    if not len(heights) or not _LOWEST_BALL < np.percentile(heights, 1) < geometry.BALL_RESTING_HEIGHT + 10:
        raise UnusableReplayError("it was not played with the standard ball")
    if np.percentile(length(cars.velocity), 99) > 1.05 * geometry.CAR_MAX_SPEED:
        raise UnusableReplayError("its cars are faster than in the standard game")


def _is_in_play(ball: _Bodies) -> Array:
    """[frames]. The ball lies still before a kickoff, and has no velocity during a goal replay."""
    is_moving = (length(ball.velocity) > 0) & ball.position[:, :2].any(axis=1)
    is_before_the_line = np.abs(ball.position[:, 1]) < geometry.BACK_WALL
    is_in_play: Array = is_moving & is_before_the_line & _is_on_the_field(ball.position)
    return is_in_play


def _is_on_the_field(positions: Array) -> Array:
    x, y, z = np.moveaxis(positions, -1, 0)
    is_inside = (np.abs(x) < geometry.SIDE_WALL) & (np.abs(y) < geometry.BACK_OF_NET)
    is_on_it: Array = is_inside & (np.abs(x) + np.abs(y) < geometry.CORNER) & (z > 0) & (z < geometry.CEILING)
    return is_on_it


def _is_a_whole_game(sizes: Array, is_in_play: Array) -> Array:
    """[frames]: whether the teams have their usual sizes. If not, a car is waiting to respawn, or has left."""
    kinds, counts = np.unique(sizes[is_in_play], axis=0, return_counts=True)
    usual = kinds[counts.argmax()] if len(counts) else np.zeros(2)
    is_whole: Array = (sizes == usual).all(axis=1) & (usual[0] >= 1) & (usual.max() <= 3)
    return is_whole


def _has_flip(seconds: Array, cars: _Bodies, counters: Array) -> Array:
    """[frames, cars]. Inferred from the counters that rise as each flip, jump and double jump begins and ends."""
    has_changed = np.diff(counters, axis=0, prepend=counters[:1]) != 0
    flips, jumps, double_jumps = np.moveaxis(has_changed, -1, 0)
    x, y, z = np.abs(np.moveaxis(cars.position, -1, 0))
    to_a_wall = np.minimum.reduce([geometry.SIDE_WALL - x, geometry.BACK_WALL - y, (geometry.CORNER - x - y) / 2**0.5])
    is_on_a_surface = np.minimum.reduce([z, geometry.CEILING - z, np.abs(to_a_wall)]) < 30

    landed_at = _latest(seconds, is_on_a_surface)
    has_used_it = _latest(seconds, flips | double_jumps) > landed_at
    has_let_it_lapse = (_latest(seconds, jumps) >= landed_at) & (seconds[:, None] - landed_at > _SECOND_JUMP_SECONDS)
    has_flip: Array = ~(has_used_it | has_let_it_lapse)
    return has_flip


def _pad_timers(seconds: Array, ball: _Bodies, cars: _Bodies, boost: Array) -> Array:
    """[frames, 34]. A pad counts as taken when the boost of a car beside it rises."""
    frames, takers = np.nonzero(np.diff(boost, axis=0, prepend=boost[:1]) > 4)
    distances = length(cars.position[frames, takers, None, :2] - geometry.pad_positions()[:, :2])  # [pickups, pads]
    is_near = distances.min(axis=1) < _PICKUP_REACH
    is_taken = np.zeros((len(seconds), geometry.PADS), np.bool_)
    is_taken[frames[is_near], distances.argmin(axis=1)[is_near]] = True

    taken_at = _latest(seconds, is_taken)
    kicked_off_at = _latest(
        seconds, ~ball.position[:, :2].any(axis=1, keepdims=True) & ~cars.velocity[..., :2].any(axis=(1, 2))[:, None]
    )
    timers = np.maximum(geometry.recharge_seconds() - (seconds[:, None] - taken_at), 0)
    return np.where(taken_at > kicked_off_at, timers, 0)


def _latest(seconds: Array, happens: Array) -> Array:
    """[frames, n]: when each thing had last happened."""
    return np.maximum.accumulate(np.where(happens, seconds[:, None], -np.inf), axis=0)

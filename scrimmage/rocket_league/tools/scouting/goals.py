"""Gives each goal of a recording one kind."""

from typing import NamedTuple

import numpy as np

from scrimmage.core.state import Array
from scrimmage.rocket_league.game.events import goal_ahead
from scrimmage.rocket_league.game.state import ArenaState
from scrimmage.rocket_league.physics.geometry import BACK_WALL, GOAL_HEIGHT, GOAL_POST, TICKS_PER_SECOND, length
from scrimmage.rocket_league.tools.recording import Recording
from scrimmage.rocket_league.tools.scouting.kickoffs import is_kickoff

# A goal is of the first kind that fits. "The shot" is the touch that sent the ball in.
KINDS = {
    "kickoff": "within 10 s of a kickoff",
    "own_goal": "a defender's touch sent in a ball that was not going in",
    "demolished": "a defender was demolished at the shot, or after it",
    "dribble": "the scorer had the ball on its roof for half of the 2 s before the shot",
    "in_the_air": "the scorer was in the air at the shot, with the ball over half as high as the goal",
    "challenge": "both teams touched the ball within a quarter of a second",
    "out_of_boost": "the net was not open, but no defender had boost from the shot on",
    "open_net": "at the shot, no defender was at the goal, or nearer to it than the ball was",
    "long_shot": "the shot came from the scorer's own half, past a defender",
    "close_shot": "the shot came from the defenders' half, past a defender",
    "untouched": "nobody had touched the ball",
}
EMPTY_TANK = 5  # of 100: a sixth of a second of boost

_KICKOFF_TICKS = 10 * TICKS_PER_SECOND
_CHALLENGE_TICKS = TICKS_PER_SECOND // 4
_DRIBBLE_TICKS = 2 * TICKS_PER_SECOND
_ROOF_REACH = 130  # how far a carried ball's centre is from the car's, across the floor
_ROOF_HEIGHTS = (10, 150)  # of its lowest point, above the car's centre
_CLIP_TICKS = 4 * TICKS_PER_SECOND  # before the shot
_LONGEST_CLIP_TICKS = 12 * TICKS_PER_SECOND


class Goal(NamedTuple):
    kind: str
    team: int  # that has scored
    shot: int  # the frame of the shot
    clip: range  # frames, of which the last is the goal's


def goals_of(recording: Recording) -> list[Goal]:
    state = recording.state
    target = goal_ahead(state)
    goals = []
    for frame in recording.goal_frames:
        start = next(rally.start for rally in recording.rallies if frame in rally)
        team = recording.scorer(frame)
        attack = _Attack(state, range(start, frame + 1), team, target)
        kind = attack.kind()
        first_tick = 0 if kind == "kickoff" else state.ticks[attack.shot] - _CLIP_TICKS
        first = attack.frames_since(max(first_tick, state.ticks[frame] - _LONGEST_CLIP_TICKS)).start
        goals.append(Goal(kind, team, attack.shot, range(first, frame + 1)))
    return goals


class _Attack:
    """The play from a start to a goal by `team`. `target` is `goal_ahead` for each frame."""

    def __init__(self, state: ArenaState, rally: range, team: int, target: Array) -> None:
        self._state = state
        self._rally = rally
        is_present = state.present[rally.start] > 0
        self._scorers = is_present & (state.team == team)
        self._defenders = is_present & (state.team != team)
        self._side = 1 - 2 * team  # the sign of y at the goal
        self.shot = self._find_shot(target)

    def kind(self) -> str:
        state = self._state
        touched_at = state.touched_at[self.shot]
        by_scorers = touched_at[self._scorers].max(initial=0)
        by_defenders = touched_at[self._defenders].max(initial=0)
        is_challenge = min(by_scorers, by_defenders) > 0 and abs(by_scorers - by_defenders) <= _CHALLENGE_TICKS
        scorer = int(np.where(self._scorers, touched_at, -1).argmax())
        since_the_shot = slice(self.shot, self._rally.stop)
        ball = state.ball_position[self.shot]
        is_guarded = self._is_guarded()

        if self.shot == self._rally.start:
            return "untouched"
        fits = {
            "kickoff": is_kickoff(state, self._rally.start) and state.ticks[self._rally[-1]] <= _KICKOFF_TICKS,
            "own_goal": by_defenders > by_scorers and not is_challenge,
            "demolished": not state.is_alive[since_the_shot, self._defenders].all(),
            "dribble": self._ticks_on_the_roof(scorer) >= _DRIBBLE_TICKS / 2,
            "in_the_air": not state.on_ground[self.shot, scorer] and ball[2] > GOAL_HEIGHT / 2,
            "challenge": is_challenge,
            "out_of_boost": is_guarded and (state.boost[since_the_shot, self._defenders] < EMPTY_TANK).all(),
            "open_net": not is_guarded,
            "long_shot": ball[1] * self._side < 0,
            "close_shot": True,
        }
        return next(kind for kind, does_fit in fits.items() if does_fit)

    def frames_since(self, tick: float) -> slice:
        """From this tick of the rally to the shot."""
        ticks = self._state.ticks[self._rally.start : self._rally.stop]
        return slice(self._rally.start + int(np.searchsorted(ticks, tick)), self.shot + 1)

    def _find_shot(self, target: Array) -> int:
        """The frame of the last touch that was no failed save, or else the first frame."""
        for frame in reversed(self._rally[1:]):
            has_touched = self._state.touches[frame] > 0
            was_going_in = target[frame - 1] == self._side
            if has_touched[self._scorers].any() or (has_touched.any() and not was_going_in):
                return frame
        return self._rally.start

    def _is_guarded(self) -> bool:
        """Whether a defender is at the goal, or nearer to it than the ball is, at the shot."""
        goal = [0, self._side * BACK_WALL]
        distances = length(self._state.position[self.shot, self._defenders, :2] - goal)
        of_the_ball = length(self._state.ball_position[self.shot, :2] - goal)
        return bool((distances < max(of_the_ball, GOAL_POST)).any())

    def _ticks_on_the_roof(self, car: int) -> int:
        state = self._state
        frames = self.frames_since(state.ticks[self.shot] - _DRIBBLE_TICKS)
        to_ball = state.ball_position[frames] - state.position[frames, car]
        height = to_ball[:, 2] - state.ball_radius[frames]
        lowest, highest = _ROOF_HEIGHTS
        is_carried = (length(to_ball[:, :2]) < _ROOF_REACH) & (height > lowest) & (height < highest)
        return int(np.diff(state.ticks[frames])[is_carried[1:]].sum())

"""What an exported bot does with each of RLBot's packets. This runs in the export's folder, with no torch."""

import json
import os
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from scrimmage.core.columns import Columns
from scrimmage.core.state import Array
from scrimmage.rocket_league.parts.actions import AXES
from scrimmage.rocket_league.physics.columns import CONTROLS
from scrimmage.rocket_league.physics.geometry import MOST_CARS_A_TEAM
from scrimmage.rocket_league.players.view import View
from scrimmage.rocket_league.runtime.driver import Bot, CarPolicy
from scrimmage.rocket_league.runtime.jumps import JumpButton
from scrimmage.rocket_league.runtime.rlbot_packets import PacketReader, physics_of
from scrimmage.usercode.code import live_code

_IN_PLAY = ("Kickoff", "Active")


class Pilot:
    """Plays the policy in `folder` for the player with this id."""

    def __init__(self, folder: Path, player_id: int, field_info: Any) -> None:
        self.bot = bot_in(folder, _OnnxPolicy(folder))
        self._player_id = player_id
        self._reader = PacketReader(field_info)
        self._plan = np.zeros((0, len(CONTROLS)), np.float32)  # the controls for each tick of the current action
        self._planned_at = 0
        self._next_tick = 0  # of the plan
        self._jump = JumpButton()
        self._is_in_play = False

    def controls(self, packet: Any) -> dict[str, Any]:
        """For RLBot's `ControllerState`. It answers every packet, and presses nothing while play is stopped."""
        phase = str(packet.match_info.match_phase).rpartition(".")[2]
        own = next((player for player in packet.players if player.player_id == self._player_id), None)
        if phase not in _IN_PLAY or own is None or not packet.balls:
            self._is_in_play &= phase == "Paused"
            return {}
        if not self._is_in_play:
            self._is_in_play = True
            self._reader.kick_off()
            self.bot.reset()
            self._plan = self._plan[:0]
            self._jump = JumpButton()
        self._reader.follow(packet)

        frame = packet.match_info.frame_num
        planned = self._planned_for(packet)
        if own.has_dodged or own.has_double_jumped or own.demolished_timeout > 0:
            self._jump.forget()  # the button does nothing now
        row = self._jump.controls(planned, frame, is_shown_down=own.last_input.jump).tolist()
        return dict(zip(CONTROLS, [*row[:AXES], *map(bool, row[AXES:])], strict=True))

    def _planned_for(self, packet: Any) -> Array:
        """The controls that the policy wants in this packet's tick. It decides anew if the plan is used up."""
        frame = packet.match_info.frame_num
        if not 0 <= frame - self._planned_at < len(self._plan):
            self._jump.plan(self._plan[self._next_tick :])
            self.bot.scoreboard = _scoreboard(packet)
            self.bot.physics = physics_of(packet)
            self._plan = self.bot.act(self._reader.game_state(), self._player_id)
            self._planned_at = frame
            self._next_tick = 0
        tick = frame - self._planned_at
        self._jump.plan(self._plan[self._next_tick : tick + 1])
        self._next_tick = tick + 1
        planned: Array = self._plan[tick]
        return planned


def bot_in(folder: Path, policy: CarPolicy) -> Bot:
    """The folder's view with this policy, loaded for every team size, since there is no time for that in play."""
    bot = Bot(View.from_json(_settings(folder)["view"]), policy, partial(_find, folder.resolve() / "code"))
    for team_size in range(1, MOST_CARS_A_TEAM + 1):
        bot.prepare(team_size)
    return bot


def _settings(folder: Path) -> Any:
    return json.loads((folder / "settings.json").read_bytes())


def _find(code: Path, reference: str, key: str) -> Any:
    """The object that a reference names. A file is imported as in training, with its folder's modules."""
    location, _, name = reference.rpartition(":")
    module = live_code().import_file(code / location) if location.endswith(".py") else import_module(location)
    return getattr(module, name)


def _scoreboard(packet: Any) -> tuple[int, int, float, bool]:
    goals = {team.team_index: team.score for team in packet.teams}
    match = packet.match_info
    has_a_clock = not (match.is_overtime or match.is_unlimited_time)
    return goals.get(0, 0), goals.get(1, 0), max(match.game_time_remaining, 0) * has_a_clock, match.is_overtime


class _OnnxPolicy:
    def __init__(self, folder: Path) -> None:
        settings = _settings(folder)
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        onnxruntime = import_module("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the game needs the other cores
        self._policy = onnxruntime.InferenceSession((folder / "policy.onnx").read_bytes(), options)
        self._role = View.from_json(settings["view"]).role
        self._state = np.zeros((1, settings["state_size"]), np.float32)  # the recurrent state
        self._rng = np.random.default_rng() if settings["sample"] else None

    def reset(self) -> None:
        self._state[:] = 0

    def act(self, seen: Columns) -> Array:
        inputs = {"obs": seen["obs"]}
        if self._role.masked:
            inputs["mask"] = seen["mask"]
        if self._state.size:
            inputs["state"] = self._state
        action, *more = self._policy.run(None, inputs)
        if self._state.size:
            self._state = more.pop()
        if self._rng is not None:
            weights = more[0][0].astype(float)
            return np.array([[self._rng.choice(len(weights), p=weights / weights.sum())]])
        space = self._role.action
        row: Array = np.reshape(action, (1, space.width))
        return row if space.kind == "continuous" else (row - (space.low or 0)).astype(space.dtype)

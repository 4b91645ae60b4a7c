"""A mock of RLBot's server, on loopback. It starts a folder's bot as RLBot does, and plays a match with it.

python -m tests.porting.rlbot_server FOLDER [SECONDS]    prints the match's figures
"""

import os
import random
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from rlbot import flat
from rlgym.rocket_league.sim import RocketSimEngine
from rlgym.rocket_league.state_mutators import FixedTeamSizeMutator, KickoffMutator

from scrimmage.rocket_league.physics.columns import CONTROLS
from tests.porting.rlbot_match import FIELD, packet

NOTHING = np.zeros(len(CONTROLS))
PLAYER_ID = 70
PATIENCE = 240  # seconds; a first start may install packages
SYSTEM_FOLDERS = os.environ["SYSTEMROOT"] + r"\System32" if os.name == "nt" else "/usr/bin:/bin"


def without_a_venv():
    """The environment of a program that was started from the desktop."""
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "VIRTUAL_ENV", "WINEP"))
    }
    return kept | {"PATH": SYSTEM_FOLDERS, "ORT_DISABLE_TELEMETRY": "1"}


def settings_of(folder):
    return tomllib.loads((Path(folder) / "bot.toml").read_text("utf-8"))["settings"]


class Connection:
    def __init__(self, link):
        link.settimeout(PATIENCE)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._link = link
        self._incoming = link.makefile("rb")
        self.waits = []  # the seconds until each answer

    def send(self, message):
        data = flat.CorePacket(message).pack()
        self._link.sendall(len(data).to_bytes(2, "big") + data)

    def receive(self, kind):
        size = int.from_bytes(self._incoming.read(2), "big")
        assert size, "The bot has closed the connection."
        message = flat.InterfacePacket.unpack(self._incoming.read(size)).message
        assert isinstance(message, kind), message
        return message

    def ask(self, game_packet):
        """The bot's controls for this packet."""
        began = time.perf_counter()
        self.send(game_packet)
        answer = self.receive(flat.PlayerInput).controller_state
        self.waits.append(time.perf_counter() - began)
        return np.array([getattr(answer, name) for name in CONTROLS], float)


@contextmanager
def started(folder, environment=None):
    """A connection to the folder's bot, which is ready to drive the blue car."""
    settings = settings_of(folder)
    command = settings["run_command" if os.name == "nt" else "run_command_linux"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = {"RLBOT_SERVER_IP": "127.0.0.1", "RLBOT_SERVER_PORT": str(server.getsockname()[1])}
        environment = (environment or without_a_venv()) | address | {"RLBOT_AGENT_ID": settings["agent_id"]}
        shell = f"cmd.exe /c {command}" if os.name == "nt" else ["/bin/sh", "-c", command]
        process = psutil.Popen(shell, cwd=folder, env=environment, stdin=subprocess.DEVNULL)
        try:
            with _accepted(server, process) as link:
                bot = Connection(link)
                assert bot.receive(flat.ConnectionSettings).agent_id == settings["agent_id"]
                player = flat.PlayerConfiguration(flat.CustomBot(settings["name"]), 0, PLAYER_ID)
                bot.send(flat.MatchConfiguration(player_configurations=[player]))
                bot.send(FIELD)
                bot.send(flat.ControllableTeamInfo(0, [flat.ControllableInfo(0, PLAYER_ID)]))
                bot.receive(flat.InitComplete)
                yield bot
                bot.send(flat.DisconnectSignal())
                assert process.wait(60) == 0
        finally:
            with suppress(psutil.NoSuchProcess):
                for each in (*process.children(recursive=True), process):
                    each.kill()


def _accepted(server, process):
    server.settimeout(0.2)
    for _ in range(PATIENCE * 5):
        with suppress(TimeoutError):
            return server.accept()[0]
        assert process.poll() is None, "The bot has ended before it connected."
    raise TimeoutError("The bot has not connected.")


def chase(state, agent):
    """Controls that drive at the ball."""
    car = state.cars[agent].physics
    to_ball = state.ball.position - car.position
    return np.array([1, np.clip(3 * np.arctan2(to_ball @ car.right, to_ball @ car.forward), -1, 1), 0, 0, 0, 0, 1, 0])


def match(ask, seconds, ask_orange=None):
    """1v1 in RocketSim. `ask` drives blue, by default against a ball-chaser. The touches and flips are blue's."""
    random.seed(0)
    engine = RocketSimEngine()
    result = {"goals": [0, 0], "touches": 0, "flips": 0, "packets": 0}

    def tell(state, played, phase):
        result["packets"] += 1
        told = packet(state, played, result["packets"], phase)
        blue, orange = state.cars
        return {blue: ask(told), orange: ask_orange(told) if ask_orange else chase(state, orange)}

    ticks = 0
    while ticks < seconds * 120:
        state = engine.create_base_state()
        FixedTeamSizeMutator(1, 1).apply(state, {})
        KickoffMutator().apply(state, {})
        state = engine.set_state(state, {})
        blue, _ = state.cars
        given = played = dict.fromkeys(state.cars, NOTHING)
        assert not tell(state, played, flat.MatchPhase.Countdown)[blue].any()
        while not state.goal_scored and ticks < seconds * 120:
            played, given = given, tell(state, played, flat.MatchPhase.Active)
            had_flipped = state.cars[blue].has_flipped
            state = engine.step({agent: row[None] for agent, row in given.items()}, {})
            result["touches"] += state.cars[blue].ball_touches
            result["flips"] += state.cars[blue].has_flipped and not had_flipped
            ticks += 1
        if state.goal_scored:
            result["goals"][state.scoring_team] += 1
            tell(state, played, flat.MatchPhase.GoalScored)
            tell(state, played, flat.MatchPhase.Replay)
    tell(state, played, flat.MatchPhase.Ended)
    return result


def main(folder, seconds="300"):
    began = time.perf_counter()
    with started(folder) as bot:
        ready = time.perf_counter() - began
        result = match(bot.ask, float(seconds))
    median, slow = np.percentile(bot.waits, [50, 99]) * 1000
    print(
        f"Ready after {ready:.1f} s. It answered {len(bot.waits):,} of {result['packets']:,} packets: half within "
        f"{median:.2f} ms, and 99% within {slow:.1f} ms. Goals {result['goals']}, and {result['flips']} flips."
    )
    assert result["touches"], "The bot has not touched the ball."


if __name__ == "__main__":
    main(*sys.argv[1:])

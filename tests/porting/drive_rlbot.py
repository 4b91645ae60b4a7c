"""Feeds saved packets to an exported bot, through RLBot's own loop. Give it the folder and a file to read and rewrite.

It notes the controls sent for each packet, and each observation. No socket is opened, and torch and Warp are blocked.
"""

import json
import runpy
import sys
from pathlib import Path

from rlbot import flat
from rlbot.interface import MsgHandlingResult

CONTROLS = ("throttle", "steer", "pitch", "yaw", "roll", "jump", "boost", "handbrake")


class NotInstalled:
    """An import finder that hides these packages, as on a PC that has only the bot's requirements."""

    def find_spec(self, name, path=None, target=None):
        if name in ("torch", "warp", "pydantic"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)


def main(folder, file):
    sys.meta_path.insert(0, NotInstalled())
    given = json.loads(Path(file).read_text())
    bot = runpy.run_path(f"{folder}/bot.py")["Bot"]()
    assert sys.modules["scrimmage"].__file__.startswith(folder)
    packets = iter(given["packets"])
    sent = []
    seen = []

    def deliver(blocking):
        packet = next(packets, None)
        if packet is None:
            return MsgHandlingResult.TERMINATED
        bot._handle_packet(flat.GamePacket.unpack(bytes.fromhex(packet)))
        return MsgHandlingResult.NO_INCOMING_MSGS

    def take(message):
        if isinstance(message, flat.PlayerInput):
            sent.append([float(getattr(message.controller_state, name)) for name in CONTROLS])
            if bot.pilot.bot.seen:
                seen.append(bot.pilot.bot.seen.pop("obs")[0].tolist())
                bot.pilot.bot.seen = {}

    bot._game_interface.handle_incoming_messages = deliver
    bot._game_interface.send_msg = take
    bot._handle_match_config(flat.MatchConfiguration())
    bot._handle_field_info(flat.FieldInfo.unpack(bytes.fromhex(given["field"])))
    index = given["index"]
    bot._handle_controllable_team_info(
        flat.ControllableTeamInfo(given["team"], [flat.ControllableInfo(index, 70 + index)])
    )
    bot._run()
    Path(file).write_text(json.dumps({"sent": sent, "seen": seen}))


if __name__ == "__main__":
    main(*sys.argv[1:])

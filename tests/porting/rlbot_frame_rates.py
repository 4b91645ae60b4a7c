"""Measures what a low frame rate costs an exported bot: it plays a copy of itself that gets all 120 packets a second.

python -m tests.porting.rlbot_frame_rates FOLDER MINUTES FPS...    export the bot with --sample
"""

import sys
from pathlib import Path

import numpy as np
from rlbot import flat

from scrimmage.rocket_league.runtime.rlbot_pilot import Pilot
from tests.porting.rlbot_match import FIELD
from tests.porting.rlbot_server import NOTHING, PLAYER_ID, match


class Player:
    """It gets a packet in each frame, and its controls hold until the next one."""

    def __init__(self, folder, player_id, fps):
        self._pilot = Pilot(Path(folder), player_id, FIELD)
        self._fps = fps
        self._controls = NOTHING

    def ask(self, packet):
        tick = packet.match_info.frame_num
        has_a_frame = tick * self._fps // 120 > (tick - 1) * self._fps // 120
        if has_a_frame or packet.match_info.match_phase != flat.MatchPhase.Active:
            self._controls = np.array(list(self._pilot.controls(packet).values()) or NOTHING, float)
        return self._controls


def main(folder, minutes, *rates):
    for fps in map(int, rates):
        slow, fast = Player(folder, PLAYER_ID, fps), Player(folder, PLAYER_ID + 1, 120)
        result = match(slow.ask, 60 * float(minutes), fast.ask)
        print(f"{fps} fps: goals {result['goals']}, and {result['flips']} flips", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

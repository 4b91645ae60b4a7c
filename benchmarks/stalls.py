"""Times the peer without its stalls, so that they never flatter a ratio.

rlgym-learn can lose a reply, which idles that game for five seconds. On a busy machine that can halve its speed.
"""

import time
from contextlib import contextmanager

import numpy as np

SILENCE_SECONDS = 1.0
LEAST_CLEAN_SHARE = 0.25  # of the steps; fewer would make the pace a guess
STALLED = "The peer stalled for most of its run. Run the benchmark when the machine is quieter."


class StallFreeClock:
    """Starts once every game has replied."""

    def __init__(self, games, now=time.perf_counter):
        self._games, self._now = games, now
        self._marks = []  # for each batch of replies: the seconds of collecting, and the steps, so far
        self._last_heard, self._silences = {}, []
        self._learning_seconds = 0.0

    def hear(self, games, steps):
        moment = self._now() - self._learning_seconds
        for game in games:
            if moment - self._last_heard.get(game, moment) > SILENCE_SECONDS:
                self._silences.append((self._last_heard[game], moment))
            self._last_heard[game] = moment
        if len(self._last_heard) == self._games:
            self._marks.append((moment, steps))

    @contextmanager
    def learning(self):
        began = self._now()
        yield
        self._learning_seconds += self._now() - began

    def steps_per_second(self):
        """Collecting counts at the pace of the stretches in which no game was silent."""
        moments, steps = np.array(self._marks).T
        still_silent = [(heard, np.inf) for heard in self._last_heard.values() if moments[-1] - heard > SILENCE_SECONDS]
        is_clean = np.ones(len(moments) - 1, bool)
        for began, ended in self._silences + still_silent:
            is_clean &= (moments[1:] <= began) | (moments[:-1] >= ended)
        clean_steps, all_steps = np.diff(steps)[is_clean].sum(), steps[-1] - steps[0]
        if clean_steps < LEAST_CLEAN_SHARE * all_steps:
            raise SystemExit(STALLED)
        return 1 / (np.diff(moments)[is_clean].sum() / clean_steps + self._learning_seconds / all_steps)

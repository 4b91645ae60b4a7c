import pytest

from benchmarks.stalls import StallFreeClock


def speed_with(is_silent):
    """Two games make a step each in 10 ms, for 20 s. An update of 4 s comes half way."""
    seconds, steps = 0.0, 0
    clock = StallFreeClock(2, now=lambda: seconds)
    for tick in range(2001):
        games = [game for game in (0, 1) if not is_silent(game, tick)]
        seconds, steps = seconds + 0.01, steps + len(games)
        clock.hear(games, steps)
        if tick == 1000:
            with clock.learning():
                seconds += 4
    return clock.steps_per_second()


def test_a_run_without_stalls_is_timed_whole():
    assert speed_with(lambda game, tick: False) == pytest.approx(4000 / 24)


@pytest.mark.parametrize("silence", [range(100, 600), range(1501, 2001)])
def test_a_silent_game_does_not_slow_the_pace_of_collecting(silence):
    assert speed_with(lambda game, tick: game == 1 and tick in silence) == pytest.approx(3500 / (3500 / 200 + 4))


def test_a_run_that_mostly_stalls_has_no_speed():
    with pytest.raises(SystemExit, match="stalled"):
        speed_with(lambda game, tick: game == 1 and tick > 100)

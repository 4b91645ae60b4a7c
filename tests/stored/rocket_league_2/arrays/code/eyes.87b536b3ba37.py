from scrimmage.games.rocket_league import geometry, observations as ready
from scrimmage.games.rocket_league.stock import kickoffs


def see(state):
    assert callable(kickoffs) and geometry.TICKS_PER_SECOND == 120
    return ready.default_obs(state)

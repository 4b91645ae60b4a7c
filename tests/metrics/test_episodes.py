from scrimmage.metrics.episodes import EpisodeMetrics


def test_returns_come_with_their_spread_and_the_games_numbers_wait_for_enough_episodes():
    tally = EpisodeMetrics({})
    for episode_return in (1, 3):
        tally.add("episode_return", episode_return)
        tally.add("game/touch_rate", 1)
    first = tally.take(games=8)
    assert [first[f"episode_return{part}"] for part in ("", "_std", "_min", "_max")] == [2, 1, 1, 3]
    assert "game/touch_rate" not in first
    for _ in range(6):
        tally.add("game/touch_rate", 0)
    second = tally.take(games=8)
    assert (second["game/touch_rate"], second["episode_return"]) == (0.25, None)

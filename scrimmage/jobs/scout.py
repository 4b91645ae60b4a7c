"""Scouts one player against another, and writes the page."""

from collections.abc import Callable
from pathlib import Path

from scrimmage.config.layers import combine
from scrimmage.core.state import State
from scrimmage.jobs.report.page import check_target, write_page
from scrimmage.league.names import display_names
from scrimmage.league.players import SavedBot
from scrimmage.rocket_league.tools.match_players import read_players
from scrimmage.rocket_league.tools.matches import pairings, statistics_of
from scrimmage.rocket_league.tools.replay_page import TEMPLATES, field, three_js
from scrimmage.rocket_league.tools.scouting.goals import KINDS
from scrimmage.rocket_league.tools.scouting.scout import scout
from scrimmage.rocket_league.tools.scouting.weaknesses import FEWEST_GOALS, Weights
from scrimmage.training.matches import Options
from scrimmage.training.saved_config import SavedConfig, without_stages


def write_scouting(
    names: list[str], matches: int, teams: str | None, options: Options, out: Path, progress: Callable[[float], None]
) -> State:
    """Play the matches, write the page, and return the report that it shows."""
    check_target(out)
    players = read_players(names[:1], names[1:], options)
    (pairing,) = pairings(players, matches, teams, options, statistics_of(players[0].saved))
    report, goals = scout(pairing, _weights_of(players[0].saved), progress)
    report |= {"players": display_names(names), "fewest_goals": FEWEST_GOALS}
    data = {"report": report, "goals": goals, "kinds": KINDS, "field": field()}
    write_page(TEMPLATES / "scout.html", data, out, library=three_js())
    return report


def _weights_of(bot: SavedBot | None) -> Weights | None:
    """The weights of the bot's rewards and starts when it was saved, or None if it has trained in an env."""
    if bot is None or bot.checkpoint is None:
        return {}
    config = without_stages(combine([SavedConfig.for_playing(bot.checkpoint).layer]), bot.checkpoint, {})
    return None if config.game.factory else config.game.shared_values(bot.checkpoint.manifest.steps)

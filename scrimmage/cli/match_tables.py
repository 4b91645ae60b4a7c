"""Formats the results of the commands that play full Rocket League matches."""

from rich.console import Group, RenderableType
from rich.text import Text

from scrimmage.cli.tables import number_columns, pairs, repeats_note, ruled_table
from scrimmage.core.state import State
from scrimmage.metrics.summary import short_number

_VERDICTS = {
    "better": ("The change helps", "green"),
    "worse": ("The change hurts", "red"),
    "unclear": ("Not enough to tell. Run it again with more --steps or --matches", "yellow"),
}


def full_matches(report: State) -> RenderableType:
    """The result of `eval --matches`."""
    overview = {
        "matches": f"{report['matches']:,} of {report['teams']}, {report['overtimes']:,} with overtime",
        "won, drawn, lost": f"{report['wins']:,}, {report['draws']:,}, {report['losses']:,}",
        "goals": f"{report['goals_for']:,} to {report['goals_against']:,}",
        "goal share": _goal_share(report),
    }
    table = ruled_table("per match", *number_columns("player", "opponent"))
    for name in report["per_match"]:
        form = "{:.0%}" if name == "time_in_air" else "{:.1f}"
        values = (form.format(report[side][name]) for side in ("per_match", "opponents_per_match"))
        table.add_row("mean boost" if name == "boost" else name.replace("_", " "), *values)
    for name, value in report["statistics"].items():
        table.add_row(Text(name), short_number(value), short_number(report["opponents_statistics"][name]))
    notes = repeats_note(report["different_matches"], report["matches"], "matches")
    return Group(pairs(overview), table, Text("In brackets: a 95% interval.", "dim"), *notes)


def ladder(report: State) -> RenderableType:
    """The result of `ladder`."""
    table = ruled_table("against", "teams", "won, drawn, lost", "goals", "goal share")
    for rung in report["rungs"]:
        record = f"{rung['wins']}, {rung['draws']}, {rung['losses']}"
        goals = f"{rung['goals_for']} to {rung['goals_against']}"
        table.add_row(Text(rung["opponent"]), rung["teams"], record, goals, _goal_share(rung))
    steps = report["rungs"][0]["steps"]
    note = f"At {steps:,} steps. In brackets: 95% intervals. `scrimmage report` shows these too."
    return Group(table, Text(note, "dim"))


def _goal_share(result: State) -> str:
    low, high = result["intervals"]["goal_share"]
    return f"{result['goal_share']:.1%}  ({low:.1%} to {high:.1%})"


def scouting(report: State) -> RenderableType:
    """The result of `scout`."""
    player, opponent = report["players"]
    kickoffs = [sum(place[outcome] for place in report["kickoffs"].values()) for outcome in ("won", "even", "lost")]
    overview = {
        "players": f"{player} against {opponent}, in {report['matches']:,} matches of {report['teams']}",
        "goals": f"{report['goals_for']:,} to {report['goals_against']:,}, a share of {_goal_share(report)}",
        "scored": _commonest_first(report["scored"]),
        "conceded": _commonest_first(report["conceded"]),
        "kickoffs": "{:,} won, {:,} even, {:,} lost".format(*kickoffs),
    }
    lines = [Text()]
    if not report["is_enough_to_tell"]:
        needs = f"that takes {report['fewest_goals']} goals, in matches that differ"
        lines.append(Text(f"Weaknesses: not enough to tell, as {needs}. Raise --matches.", "yellow"))
    elif not report["weaknesses"]:
        lines.append(Text("No weakness is clear. A stronger opponent, or more --matches, may show one."))
    for number, weakness in enumerate(report["weaknesses"], 1):
        findings = "; ".join(finding["text"] for finding in weakness["findings"])
        lines.append(Text.assemble((f"Weakness {number}: {weakness['title']}. ", "bold"), f"It {findings}."))
        lines.append(Text(f"  {weakness['advice']}"))
        if weakness["set"]:
            lines.append(Text(f"  --set {' '.join(weakness['set'])}", overflow="ignore", no_wrap=True))
    lines += repeats_note(report["different_matches"], report["matches"], "matches")
    lines.append(Text(f"\nIn brackets: 95% intervals. Open {report['page']} for the clips and the maps.", "dim"))
    return Group(pairs(overview), *lines)


def comparison(report: State) -> RenderableType:
    """The result of `compare`."""
    changed, control = (f"{report[name]}, at {report['steps'][name]:,} steps" for name in ("changed", "control"))
    verdict, colour = _VERDICTS[report["verdict"]]
    return Group(
        pairs({"player": changed, "opponent": control}),
        full_matches(report),
        Text(f"\n{verdict}. The changed branch scored {_goal_share(report)} of the goals.", colour),
        Text("That is one pair of runs. Before you trust a share within 3 points of 50%, train another.", "dim"),
    )


def _commonest_first(goals: dict[str, int]) -> str:
    kinds = sorted(filter(goals.get, goals), key=lambda kind: -goals[kind])
    return ", ".join(f"{goals[kind]:,} {kind.replace('_', ' ')}" for kind in kinds) or "none"

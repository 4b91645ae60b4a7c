"""Formats the commands' results as tables and text."""

import json
from datetime import datetime
from itertools import combinations

from rich import box
from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from scrimmage.core.state import State
from scrimmage.metrics.summary import short_number

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def checkpoints(report: State) -> RenderableType:
    """The result of `inspect`: a row for each checkpoint, then details of the one that a resume would take."""
    score_key = "episode_return" if report["rating"] is None else "rating"
    numbers = number_columns("steps", score_key.removeprefix("episode_"), "MB")
    table = ruled_table(Column("checkpoint", no_wrap=True), *numbers, "saved", "state")
    for entry in report["checkpoints"]:
        if entry["problem"]:
            table.add_row(entry["name"], "", "", "", "", f"damaged: {entry['problem']}", style="red")
            continue
        created = datetime.fromisoformat(entry["created"]).astimezone()
        table.add_row(
            entry["name"],
            short_number(entry["steps"]),
            short_number(entry[score_key]),
            f"{entry['bytes'] / 1e6:.1f}",
            f"{created:%b %d %H:%M}",
            "good, pinned" if entry["pinned"] else "good",
        )

    detail_keys = ("path", "steps", "pending_steps", "iteration", "reason", "weights_sha256")
    details = pairs({key: report[key] for key in detail_keys})
    warnings = [Text(f"The snapshot {name} is damaged or missing.", "red") for name in report["damaged_snapshots"]]
    return Group(table, details, *_code_lines(report), *_change_lines(report["changes"]), *warnings)


def _code_lines(report: State) -> list[Text]:
    if not report["code"]:
        return []
    heading = "It names this code:" if report["trusted"] else "It was not saved here, or is of format 1. Its code:"
    return [Text(f"\n{heading}", "bold"), *(Text(f"  {key} = {name}") for key, name in report["code"].items())]


def _change_lines(changes: list[State]) -> list[Text]:
    lines = []
    for record in changes:
        when = f", {datetime.fromisoformat(record['time']).astimezone():%b %d %H:%M}" if record["time"] else ""
        lines.append(Text(f"\nChanged at {record['steps']:,} steps{when}:", "bold"))
        lines += [Text(f"  {change}") for change in record["changes"]]
        for diff in record.get("diffs", {}).values():
            for line in diff.splitlines():
                lines.append(Text(line, _DIFF_COLOURS.get(line[:1], ""), no_wrap=True, overflow="ignore"))
    if any(record["code"] and "diffs" not in record for record in changes):
        lines.append(Text("Add --diff to see the edits of the code.", "dim"))
    return lines


def game_check(report: State) -> RenderableType:
    """The result of `check`: the game as a whole, then each role, and then what went wrong."""
    episodes = "none has ended yet"
    if report["episodes"]:
        episodes = f"{report['episodes']:,} ended, after {short_number(report['mean_ticks'])} ticks on average"
    overview = {
        "game": report["game"],
        "teams": report["teams"],
        "most seats": report["max_seats"],
        "winner": "as the game says" if report["knows_winner"] else "the team with the higher return",
        "episodes": episodes,
        "repeats": report["repeats_note"],
        "speed": f"{report['steps_per_second']:,.0f} steps/s on one core, with no policy",
    }
    parts: list[RenderableType] = [pairs(overview)]
    for name, role in report["roles"].items():
        legal = role["legal_share"]
        facts = {
            "seats": ", ".join(role["seats"]),
            "observations": f"{role['observations']}, {_span(role['observation_range'])}",
            "actions": role["actions"],
            "masks": "none" if legal is None else f"{legal:.0%} of the actions are legal on average",
            "reward": f"{_span(role['reward_range'])}, with a mean of {short_number(role['mean_reward'])}",
        }
        parts += [Text(f"\nThe role {name}", "bold"), pairs(facts)]
    if report["microseconds"]:
        costs = {name: f"{cost:.1f}" for name, cost in report["microseconds"].items()}
        parts += [Text("\nMicroseconds for a step of one car", "bold"), pairs(costs)]
    if report["ports"]:
        verdicts = {name: _verdict(port) for name, port in report["ports"].items()}
        parts += [Text("\nBeside the originals", "bold"), pairs(verdicts)]
    parts += [Text(f"\nAn episode failed, as {fault}", "red") for fault in report["faults"]]
    return Group(*parts)


def _verdict(port: State) -> str:
    """The result for one ported part that `check` has compared with its original."""
    states = f"{port['states']:,} states"
    if port["differences"]:
        first = port["first_difference"]
        moment = ", ".join(f"{name} {value}" for name, value in first.get("state", {}).items())
        return f"DIFFERS in {port['differences']:,} of {states}. First: {first['summary']}.\n{moment}".rstrip()
    if not port["not_zero"]:
        return f"not put to the test: both were 0 in all {states}"
    return f"the same in {states}, and not 0 in {port['not_zero']:,} of them"


def replays(report: State) -> RenderableType:
    """The result of `replays`."""
    states = {f"{teams} states": f"{count:,}" for teams, count in report["states"].items()}
    return pairs({"wrote": report["out"], "replays": report["replays"], "skipped": len(report["skipped"])} | states)


def _span(extremes: list[float] | None) -> str:
    return "none seen" if extremes is None else f"from {short_number(extremes[0])} to {short_number(extremes[1])}"


def evaluation(report: State) -> RenderableType:
    """The result of `eval`: one match's figures, or a round robin's cross-table."""
    if "table" in report:
        return _round_robin(report)
    values = dict(report)
    if "wins" not in report:
        return pairs(values)

    for key, (low, high) in values.pop("intervals").items():
        values[key] = f"{short_number(report[key])}  ({low:.0%} to {high:.0%})"
    ours = {"return": values.pop("mean_return")} | values.pop("game", {})
    theirs = {"return": values.pop("opponents_mean_return")} | values.pop("opponents_game", {})
    table = ruled_table("per episode", *number_columns("player", "opponent"))
    for name in ("return", *sorted((ours.keys() | theirs.keys()) - {"return"})):
        table.add_row(name.replace("_", " "), short_number(ours.get(name)), short_number(theirs.get(name)))
    return Group(
        pairs(values),
        table,
        Text("In brackets: 95% intervals. A draw counts half toward the win rate.", "dim"),
        *repeats_note(report["different_episodes"], report["episodes"], "episodes"),
    )


def repeats_note(different: int, played: int, what: str) -> list[Text]:
    if different == played:
        return []
    note = f"Only {different:,} of the {played:,} {what} differ, and only those make an interval narrower."
    return [Text(f"{note} --sample or random starts give more.", "yellow")]


def study(report: State) -> RenderableType:
    """The result of `tune`: how many trials are in each state, and a column for each of the best."""
    counts = ", ".join(f"{count} {state}" for state, count in report["trials"].items()) or "none"
    if "running" in report["trials"]:
        counts += ". The same command goes on with those"
    best_trials = report["best"]
    if not best_trials:
        return Text(f"Trials: {counts}. None is complete yet; see {report['csv']}.")

    trial_columns = [Column(justify="right") for _ in best_trials]
    table = Table(Column(style="dim"), *trial_columns, box=None, show_header=False)
    for key in best_trials[0]:
        label = report["objective"].replace("_", " ") if key == "score" else key
        cells = [_trial_cell(trial.get(key)) for trial in best_trials]
        table.add_row(label, *cells)
    ending = f"All are in {report['csv']}. To train the best: scrimmage train {report['config']}"
    return Group(Text(f"Trials: {counts}. The best:"), table, Text(ending, overflow="ignore", no_wrap=True))


def speeds(report: State) -> RenderableType:
    """The result of `bench`: a row for each trial, with where its time went, and then the settings to use."""
    best = report["best"]
    table = ruled_table(Column("change", overflow="fold"), *number_columns("steps/s", *best["shares"]), "")
    for trial in report["trials"]:
        change = "\n".join(trial["set"]) or "none"
        shares = [f"{share:.0%}" for share in trial["shares"].values()]
        verdict = "kept" if trial["is_kept"] and trial["set"] else ""
        table.add_row(change, short_number(trial["steps_per_second"]), *shares, verdict)

    lines = []
    if report["shortened"]:
        lines.append(f"An iteration is too long for a trial, so all had {report['shortened'][0]}.")
    if not best["iterations"]:
        lines.append("No update was reached, so this is the speed of collecting. Raise --seconds.")
    if best["workers_act"]:
        lines.append('Where the workers act, "games" includes their acting.')
    if best["is_vector"]:
        lines.append(f'The best plays {best["games"]:,} games as one vector game, and "games" includes their acting.')
    if best["set"]:
        lines.append(f"The fastest, at {report['gain']:.2f} times the config's speed:")
        lines.append(f"  --set {' '.join(best['set'])}")
    elif len(report["trials"]) > 1:
        lines.append("Nothing that was tried was clearly faster than the config as it is.")
    if report["is_cut_short"]:
        lines.append("The time was up before all settings had been tried. Raise --seconds.")
    if report["side_effects"]:
        lines.append(f"Watch the scores: {'; '.join(report['side_effects'])}.")
    return Group(table, Text("\n".join(lines), overflow="ignore", no_wrap=True))


def pairs(values: State) -> Table:
    """Two columns, of names and values. A value that is a dict gets a row for each of its entries."""
    table = Table.grid(Column(style="dim", no_wrap=True), Column(overflow="fold"), padding=(0, 2))

    def add_row(name: str, value: str | float | None) -> None:
        label = name.strip() if "." in name else name.strip().replace("_", " ")  # a dotted name is a config key
        text = value if isinstance(value, str) else short_number(value)
        table.add_row(label, text)

    for key, value in values.items():
        if isinstance(value, dict):
            for inner_key, inner_value in value.items():
                add_row(f"{key} {inner_key}", inner_value)
        else:
            add_row(key, value)
    return table


def diagnosis_lines(report: State) -> list[str]:
    """What `doctor` found."""
    cores = report["cores"]
    facts = {
        "scrimmage": f"{report['scrimmage']}, {report['folder']}",
        "python": report["python"],
        "system": report["system"],
        "cores": f"{cores['usable']} usable; the machine has {cores['physical']} physical",
        "RAM": f"{report['memory_gb']} GB",
        "NVIDIA card": report["nvidia_card"] or "none found",
        "GPU for torch": report["gpu"],
        "Rocket League": report["rocket_league"],
        **report["packages"],
    }
    lines = [f"{name:<15}{value}" for name, value in facts.items()]
    if report["missing"]:
        lines += ["", "Optional, and not installed:"]
        lines += [f"  {purpose}: {how}" for purpose, how in report["missing"].items()]
    problems = [f"Problem: {problem}" for problem in report["problems"]]
    return [*lines, "", *(problems or ["No problems found."])]


def ruled_table(*columns: Column | str) -> Table:
    return Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)


def number_columns(*titles: str) -> list[Column]:
    return [Column(title, justify="right") for title in titles]


def _trial_cell(value: object) -> str:
    return short_number(value) if isinstance(value, float) else json.dumps(value)


def _round_robin(report: State) -> RenderableType:
    """The cross-table. Players are numbered by rank, because their names are too long to head a column."""
    ranking = report["ranking"]
    places = {name: str(place) for place, name in enumerate(ranking, start=1)}
    legend = pairs({place: name for name, place in places.items()})

    columns = [Column(title, justify="right", no_wrap=True) for title in ("mean", *places.values())]
    table = Table("", *columns, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, leading=1)
    for name in ranking:
        records = report["table"][name]
        cells = [_match_cell(records.get(opponent)) for opponent in ranking]
        table.add_row(places[name], f"{report['win_rates'][name]:.0%}", *cells)

    notes = [Text("The row's win rate against the column, its 95% interval, and wins-draws-losses.", "dim")]
    for name, opponent in combinations(ranking, 2):
        record = report["table"][name][opponent]
        pair = f"{places[name]} against {places[opponent]}"
        if record["different_episodes"] < report["episodes"]:
            notes.append(Text(f"{pair}: the interval is that of {record['different_episodes']:,} different episodes."))
        if record["cut_episodes"]:
            notes.append(Text(f"{pair}: {record['cut_episodes']:,} episodes were cut off.", "yellow"))
    for cycle in report["cycles"]:
        chain = " beats ".join(places[name] for name in [*cycle, cycle[0]])
        notes.append(Text(f"Cycle: {chain}.", "yellow"))
    if not report["cycles"]:
        notes.append(Text("No cycles among the clear results."))
    return Group(legend, table, *notes)


def _match_cell(record: State | None) -> Text:
    """One cell of the cross-table. The win rate is coloured only if its interval excludes 50%."""
    if record is None:
        return Text()
    low, high = record["intervals"]["win_rate"]
    if low > 0.5:
        colour = "green"
    elif high < 0.5:
        colour = "red"
    else:
        colour = ""
    win_rate = f"{record['win_rate']:.0%}"
    interval = f"{100 * low:.0f}-{high:.0%}"
    tally = f"{record['wins']}-{record['draws']}-{record['losses']}"
    return Text.assemble((win_rate, colour), (f"\n{interval}\n{tally}", "dim"))

"""Plays matches, and sums up what their recordings show, from the first player's side."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from scrimmage.core.state import State
from scrimmage.league.standings import goal_share
from scrimmage.rocket_league.tools.matches import Pairing, summary_of
from scrimmage.rocket_league.tools.recording import Recording, record
from scrimmage.rocket_league.tools.replay_page import packed
from scrimmage.rocket_league.tools.scouting.goals import KINDS, goals_of
from scrimmage.rocket_league.tools.scouting.habits import MINUTES, Totals, habits_of, joined, rate
from scrimmage.rocket_league.tools.scouting.kickoffs import PLACES, Kickoff, kickoffs_of
from scrimmage.rocket_league.tools.scouting.weaknesses import Evidence, Weights, weaknesses


class Notes(NamedTuple):
    """What is kept of one match."""

    goals: list[State]  # as the page lists them
    kickoffs: list[Kickoff]
    habits: Totals
    opponents_habits: Totals

    def score(self, kind: str) -> tuple[int, int]:
        counts = Counter(goal["isOurs"] for goal in self.goals if goal["kind"] == kind)
        return counts[True], counts[False]

    def kickoffs_won_and_lost(self, place: str | None = None) -> tuple[int, int]:
        counts = Counter(kickoff.outcome for kickoff in self.kickoffs if place in (None, kickoff.place))
        return counts["won"], counts["lost"]


def scout(pairing: Pairing, weights: Weights | None, progress: Callable[[float], None]) -> tuple[State, list[State]]:
    """The report, and each goal with its clip. Every match is counted, but one that repeats another is no evidence."""
    played = record(pairing.rules, pairing.home, pairing.away, notes_on, progress)
    matches = [notes for _, notes in played]
    different = list({episode.fingerprint: notes for episode, notes in played}.values())
    evidence = Evidence(
        goals={kind: [notes.score(kind) for notes in different] for kind in KINDS},
        kickoffs=[notes.kickoffs_won_and_lost() for notes in different],
        habits=joined([notes.habits for notes in different]),
        opponents_habits=joined([notes.opponents_habits for notes in different]),
    )
    found = weaknesses(evidence, weights)
    report: State = summary_of(pairing, [episode for episode, _ in played]) | {
        "scored": {kind: sum(notes.score(kind)[0] for notes in matches) for kind in KINDS},
        "conceded": {kind: sum(notes.score(kind)[1] for notes in matches) for kind in KINDS},
        "kickoffs": {place: _kickoffs_from(place, matches, different) for place in PLACES},
        "habits": _rates(joined([notes.habits for notes in matches])),
        "opponents_habits": _rates(joined([notes.opponents_habits for notes in matches])),
        "is_enough_to_tell": found is not None,
        "weaknesses": found or [],
    }
    report["intervals"]["kinds"] = {kind: goal_share(scores)[1] for kind, scores in evidence.goals.items()}
    goals = [goal | {"match": number} for number, notes in enumerate(matches, 1) for goal in notes.goals]
    return report, goals


def notes_on(recording: Recording) -> Notes:
    state = recording.state
    half_turn = [1 - 2 * recording.home] * 2 + [1]  # so that the first player attacks +y
    goals = [
        {
            "kind": goal.kind,
            "isOurs": goal.team == recording.home,
            "shot": (state.ball_position[goal.shot] * half_turn).round().tolist(),
            "entry": (state.ball_position[goal.clip[-1]] * half_turn).round().tolist(),
            "clip": packed(recording, goal.clip),
        }
        for goal in goals_of(recording)
    ]
    ours, theirs = (habits_of(recording, team) for team in (recording.home, 1 - recording.home))
    return Notes(goals, kickoffs_of(recording), ours, theirs)


def _kickoffs_from(place: str, matches: list[Notes], different: list[Notes]) -> State:
    """`interval` is that of the wins' share of the kickoffs that were not even."""
    counts = Counter(kickoff.outcome for notes in matches for kickoff in notes.kickoffs if kickoff.place == place)
    _, interval = goal_share([notes.kickoffs_won_and_lost(place) for notes in different])
    return {outcome: counts[outcome] for outcome in ("won", "even", "lost")} | {"interval": interval}


def _rates(totals: Totals) -> dict[str, float]:
    return {name: rate(totals, name)[0] for name in totals if name != MINUTES}

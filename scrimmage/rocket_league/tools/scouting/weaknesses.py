"""Names a player's largest weaknesses, with the evidence for each and what practises it."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from scrimmage.core.state import State
from scrimmage.league.standings import Z_95, goal_share
from scrimmage.rocket_league.tools.scouting.goals import KINDS
from scrimmage.rocket_league.tools.scouting.habits import Totals, rate

FEWEST_GOALS = 30  # of both players together, in matches that differ

_MOST_FROM_GOALS = 3
_LEAST_BOOST = 100  # a minute: a car that only chases the ball runs over more than this
_LEAST_BOOST_SHARE = 2 / 3  # of what the opponent picks up
# Every kind and two habits are tested. Bonferroni's correction keeps the chance of any false alarm under 5%.
_Z_OF_A_FINDING = NormalDist().inv_cdf(1 - 0.05 / (len(KINDS) + 2))

Scores = Sequence[tuple[int, int]]  # for and against, in each match
Weights = Mapping[str, float]  # as "reward/NAME" and "start/NAME"


class Practice(NamedTuple):
    title: str
    advice: str
    weights: dict[str, float]  # that suit the presets, by their names among the shared values
    more_keys: tuple[str, ...] = ()


_PRACTICE = {
    "kickoff": Practice(
        "Kickoffs",
        "Begin more episodes at a kickoff, and pay for being first to the ball.",
        {"start/kickoff": 6, "reward/kickoff": 0.8},
        ("rewards.kickoff.zero_sum=true",),  # or else a slow car earns as much, if the other is slow too
    ),
    "own_goal": Practice(
        "Own goals",
        "Practise saves, and pay for meeting the ball from the side of the own goal.",
        {"start/defence": 1.5, "reward/alignment": 0.02},
    ),
    "demolished": Practice(
        "Demolitions", "Pay for a demolition, so that self-play meets them.", {"reward/demolition": 1}
    ),
    "in_the_air": Practice(
        "Play in the air",
        "Begin episodes under a high ball, and pay for touching it up there.",
        {"start/aerial": 1, "reward/aerial_touch": 2},
    ),
    "dribble": Practice(
        "Dribbles",
        "Begin more episodes with one car behind a slow ball, so that the other learns to stop it.",
        {"start/attack": 2.5},
    ),
    "challenge": Practice(
        "Challenges",
        "Kickoffs have the most challenges. Begin more episodes there, and pay for winning the ball.",
        {"start/kickoff": 4, "reward/touch_toward_goal": 1.5},
    ),
    "out_of_boost": Practice(
        "Boost",
        "Pay for picking up boost, and for keeping some.",
        {"reward/boost_picked_up": 0.6, "reward/boost_change": 1},
    ),
    "open_net": Practice(
        "Leaving the net open", "Pay for staying between the ball and the own goal.", {"reward/alignment": 0.02}
    ),
    "long_shot": Practice("Long shots", "Begin more episodes with a shot to save.", {"start/defence": 1.5}),
    "close_shot": Practice(
        "Close shots", "Begin more episodes with a shot to take or to save.", {"start/attack": 2, "start/defence": 1.5}
    ),
}


class Evidence(NamedTuple):
    """What the matches have shown, from the first player's side."""

    goals: Mapping[str, Scores]  # by kind
    kickoffs: Scores  # won and lost
    habits: Totals
    opponents_habits: Totals


def weaknesses(evidence: Evidence, weights: Weights | None) -> list[State] | None:
    """The costliest first: the kinds of goal that the player loses most by, and its bad habits.

    None means that there are too few goals to tell. `weights` are those that the bot has trained with. They are None
    for the bot of an env, which the keys of the built-in game would replace.
    """
    goals = {kind: _totals(scores) for kind, scores in evidence.goals.items()}
    if sum(map(sum, goals.values())) < FEWEST_GOALS:
        return None
    costliest_first = sorted(_PRACTICE, key=lambda kind: goals[kind][0] - goals[kind][1])
    from_goals = [kind for kind in costliest_first if _is_clear_loss(evidence.goals[kind])]
    findings = {kind: [_goals_finding(evidence.goals[kind])] for kind in from_goals[:_MOST_FROM_GOALS]}
    for kind, finding in _bad_habits(evidence):
        findings.setdefault(kind, [_goals_finding(evidence.goals[kind])] if kind in from_goals else []).append(finding)
    return [_weakness(kind, findings[kind], weights) for kind in costliest_first if kind in findings]


def _bad_habits(evidence: Evidence) -> Iterator[tuple[str, State]]:
    if _is_clear_loss(evidence.kickoffs):
        won, lost = _totals(evidence.kickoffs)
        yield "kickoff", _share_finding(f"won {won:,} kickoffs and lost {lost:,}", evidence.kickoffs)

    name = "boost_picked_up_a_minute"
    theirs, _ = rate(evidence.opponents_habits, name)
    _, (_, at_most) = rate(evidence.habits, name, _Z_OF_A_FINDING)
    if at_most < max(_LEAST_BOOST, _LEAST_BOOST_SHARE * theirs):
        ours, (low, high) = rate(evidence.habits, name)
        text = f"picked up {ours:.0f} boost a minute ({low:.0f} to {high:.0f}), and the opponent {theirs:.0f}"
        yield "out_of_boost", {"text": text, "value": ours, "interval": [low, high]}


def _is_clear_loss(scores: Scores) -> bool:
    _, (_, at_most) = goal_share(scores, z=_Z_OF_A_FINDING)
    return at_most < 0.5


def _goals_finding(scores: Scores) -> State:
    scored, conceded = _totals(scores)
    return _share_finding(f"scored {scored:,} such goals and conceded {conceded:,}", scores)


def _share_finding(counts: str, scores: Scores) -> State:
    share, (low, high) = goal_share(scores, z=Z_95)
    return {
        "text": f"{counts}, a share of {share:.0%} ({low:.0%} to {high:.0%})",
        "value": share,
        "interval": [low, high],
    }


def _weakness(kind: str, findings: list[State], weights: Weights | None) -> State:
    """The advice at least doubles a weight that the bot has already."""
    title, advice, usual, more_keys = _PRACTICE[kind]
    if weights is None:
        advice += " Do that in your env's own parts."
        settings = []
    else:
        raised = {name.replace("/", "s."): max(least, 2 * weights.get(name, 0)) for name, least in usual.items()}
        settings = [*(f"{key}={weight:.3g}" for key, weight in raised.items()), *more_keys]
    keys = [f"game.rocket_league.{setting}" for setting in settings]
    return {"kind": kind, "title": title, "findings": findings, "advice": advice, "set": keys}


def _totals(scores: Scores) -> tuple[int, int]:
    return sum(ours for ours, _ in scores), sum(theirs for _, theirs in scores)

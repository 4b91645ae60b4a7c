"""Situations in 1v1 that end in a goal for blue, and scripts that hold one action."""

import math

import numpy as np

from scrimmage.rocket_league.parts.actions import lookup

GAME = "game.rocket_league"
AWAY = (3000, -3000, 17)
IN_GOAL = (700, 5000, 17)  # beside the ball's way

# The ball's place and velocity; then the place, the speed and the script of blue's car, and of orange's.
SITUATIONS = {
    "kickoff": [((0, 0, 93), (0, 0, 0)), ((0, -500, 17), 1400, "drive"), (AWAY, 0, "idle")],
    "own_goal": [((0, 4000, 93), (0, 0, 0)), (AWAY, 0, "idle"), ((0, 3200, 17), 2000, "boost")],
    "demolished": [((0, 3800, 93), (0, 0, 0)), ((0, 2000, 17), 2300, "boost"), ((0, 2600, 17), 0, "idle")],
    "dribble": [((0, 2010, 152), (0, 1410, 0)), ((0, 2000, 17), 1410, "drive"), (IN_GOAL, 0, "idle")],
    "in_the_air": [((0, 4400, 450), (0, 1, 0)), ((0, 4050, 430), 2000, "idle"), ((700, 4600, 17), 0, "idle")],
    "challenge": [((0, 4600, 93), (0, 0, 0)), ((0, 4150, 17), 2300, "boost"), ((105, 4300, 17), 1410, "drive")],
    "out_of_boost": [((0, 3000, 93), (0, 0, 0)), ((0, 2300, 17), 2300, "boost"), (IN_GOAL, 0, "idle")],
    "open_net": [((0, 3000, 93), (0, 0, 0)), ((0, 2300, 17), 2300, "boost"), (AWAY, 0, "idle")],
    "long_shot": [((0, -300, 93), (0, 0, 0)), ((0, -700, 17), 2000, "idle"), (IN_GOAL, 0, "idle")],
    "close_shot": [((0, 3000, 93), (0, 0, 0)), ((0, 2300, 17), 2300, "boost"), (IN_GOAL, 0, "idle")],
    "untouched": [((0, 4000, 93), (0, 2000, 0)), (AWAY, 0, "idle"), (IN_GOAL, 0, "idle")],
    "failed_save": [((0, 4000, 93), (0, 1900, 0)), ((0, 3845, 17), 2100, "idle"), ((122, 5050, 17), 0, "idle")],
}


def arguments(situation, seconds=5):
    """For one match, in which the first player is blue."""
    _, blue, orange = SITUATIONS[situation]
    start = f'{{function = "{__file__}:start", kwargs = {{situation = "{situation}"}}}}'.replace("\\", "/")
    settings = [f"{GAME}.starts={{staged = {start}}}", f"{GAME}.match_seconds={seconds}"]
    return [f"{__file__}:{blue[2]}", "--vs", f"{__file__}:{orange[2]}", "--matches", 1, "--set", *settings]


def start(start, rng, situation, for_orange=False):
    ball, *cars = SITUATIONS[situation]
    start.ball_position[:], start.ball_velocity[:] = ball
    for car, (position, speed, _) in enumerate(cars[::-1] if for_orange else cars):
        start.position[car] = position
        start.velocity[car] = 0, speed, 0
        start.angles[car] = 0, math.pi / 2, 0
    start.boost[:] = 100, 0 if situation == "out_of_boost" else 50
    if for_orange:
        start.turn_round()


def holding(throttle, boost):
    wanted = [throttle, 0, 0, 0, 0, 0, boost, 0]
    action = np.flatnonzero((lookup().rows == wanted).all(axis=1))[0]
    return lambda obs, mask, rng: np.full(len(obs), action)


idle, drive, boost = holding(0, 0), holding(1, 0), holding(1, 1)

"""Keeps bad numbers at the game's edge."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.timesteps import Ending, Tick, Timesteps

SeatNamer = Callable[[int, int], str]


def screen(tick: Tick, name_seat: SeatNamer) -> Tick:
    """Abort each episode that returned a non-finite number. Refuse a seat that has no legal action."""
    faults: dict[int, str] = {}
    for rows in tick.roles.values():
        if not (np.isfinite(rows.obs).all() and np.isfinite(rows.reward).all()):
            faults |= _non_finite(rows, name_seat)
        if rows.mask.shape[1] and (stuck := rows.acting & ~rows.mask.any(axis=1)).any():
            game, seat = int(rows.game[stuck][0]), int(rows.seat[stuck][0])
            raise UserError(
                f"In game {game}, seat {name_seat(game, seat)} must act, but its action mask allows nothing. "
                "Allow at least one action, or end the seat's episode."
            )
    if not faults:
        return tick
    roles = {role: rows.take(~np.isin(rows.game, list(faults))) for role, rows in tick.roles.items()}
    endings = [ending for ending in tick.endings if ending.game not in faults]
    return Tick(tick.games, roles, endings + [Ending(game, fault=fault) for game, fault in faults.items()])


def _non_finite(rows: Timesteps, name_seat: SeatNamer) -> dict[int, str]:
    faults = {}
    bad_obs, bad_reward = ~np.isfinite(rows.obs), ~np.isfinite(rows.reward)
    for row in np.flatnonzero(bad_obs.any(axis=1) | bad_reward)[::-1]:
        game, index = int(rows.game[row]), bad_obs[row].argmax()
        if bad_obs[row, index]:
            what = f"{rows.obs[row, index]} at index {index} of its observation"
        else:
            what = f"{rows.reward[row]} as its reward"
        faults[game] = f"seat {name_seat(game, int(rows.seat[row]))} got the non-finite value {what}."
    return faults

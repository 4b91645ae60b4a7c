"""Checks each tick for non-finite numbers, very large numbers, and masks that allow no action."""

from collections.abc import Callable

import numpy as np

from scrimmage.core.errors import UserError
from scrimmage.core.spaces import ActionSpace, GameSpec
from scrimmage.core.timesteps import LARGE, Tick, Timesteps, describe_number, numbers_in

SeatNamer = Callable[[int, int], str]

NO_LEGAL_ACTION_FIX = (
    "Allow at least one action, or end the seat's episode. "
    'If 0 means legal in this game, as in a mask that is added to the logits, set game.masks = "additive".'
)


def screen(tick: Tick, spec: GameSpec, name_seat: SeatNamer) -> Tick:
    """Abort each episode that returned a non-finite number. Refuse a seat that has no legal action.

    For a very large number, only the seat's name is recorded. The collector decides whether it is an outlier.
    """
    faults: dict[int, str] = {}
    for role, rows in tick.roles.items():
        _check_masks(rows, spec.views[role].action, name_seat)
        for name, values in numbers_in(rows).items():
            if np.abs(values).max(initial=0) <= LARGE:  # false for NaN too
                continue
            sizes = np.abs(values).reshape(rows.rows, -1)
            is_ordinary = sizes.max(axis=1) <= LARGE
            for row in np.flatnonzero(~is_ordinary):
                game = int(rows.game[row])
                seat = int(rows.seat[row])
                seat_name = name_seat(game, seat)
                tick.seat_names[game, seat] = seat_name
                is_finite = np.isfinite(sizes[row])
                if not is_finite.all():
                    number = describe_number(name, values[row], int(is_finite.argmin()))
                    faults.setdefault(game, f"seat {seat_name} got the non-finite value {number}.")
    return tick.with_aborted(faults) if faults else tick


def _check_masks(rows: Timesteps, space: ActionSpace, name_seat: SeatNamer) -> None:
    mask = rows.columns["mask"]
    if mask.shape[1] == 0:  # the role has no masks
        return
    can_act = mask.any(axis=1) if space.kind == "discrete" else space.allows_an_action(mask)
    is_stuck = rows.acting & ~can_act
    if is_stuck.any():
        game = int(rows.game[is_stuck][0])
        seat = int(rows.seat[is_stuck][0])
        raise UserError(
            f"In game {game}, seat {name_seat(game, seat)} must act, but its action mask allows nothing. "
            + NO_LEGAL_ACTION_FIX
        )

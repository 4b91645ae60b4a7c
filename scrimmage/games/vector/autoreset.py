"""Compares a vector env's first endings with the autoreset mode that it declares."""

from typing import Any

from scrimmage.core.errors import UserError
from scrimmage.games.vector.answer import Answer
from scrimmage.games.vector.arrays import ArrayKind, to_numpy
from scrimmage.games.vector.declared import Declared
from scrimmage.games.vector.reading import FINAL_OBS, Info

_NEXT_STEP = "The vector env declares next-step autoreset, but "
_SAME_STEP = "The vector env declares same-step autoreset, but "
_DECLARE_SAME_STEP = (
    'If it resets a game in the step that ends it, set metadata["autoreset_mode"] to AutoresetMode.SAME_STEP, '
    f'and give the last observations as info["{FINAL_OBS}"].'
)
_ENOUGH_STEPS = 8  # steps with an ending. A single one could pass by chance, if most rewards are 0

# What `_counts` counts, in steps.
_SEEN, _LACKS_FINAL_OBS, _ENDS_AGAIN, _IS_REWARDED = range(4)
_CONTRADICTIONS = {
    _LACKS_FINAL_OBS: f'{_SAME_STEP}an episode ended with no info["{FINAL_OBS}"]. Give the last observations there. '
    'If it resets a game one step later, set metadata["autoreset_mode"] to AutoresetMode.NEXT_STEP.',
    _ENDS_AGAIN: f"{_NEXT_STEP}a game was over again in the step after its end. That step must reset the game, "
    f"with terminated and truncated false. {_DECLARE_SAME_STEP}",
    _IS_REWARDED: f"{_NEXT_STEP}a game got a reward in the step after its end. That step must reset the game, "
    f"with a reward of 0. {_DECLARE_SAME_STEP}",
}


class AutoresetCheck:
    """`note` counts contradictions on the env's device, so it can run in a CUDA graph. `judge` reads the counts."""

    def __init__(self, declared: Declared, kind: ArrayKind) -> None:
        self.is_satisfied = False
        self._declared = declared
        self._counts = kind.full((4,), 0, "int64")
        self._was_over = kind.full((declared.games,), False, "bool")

    def begin(self) -> None:
        """Call this when the games have been reset or loaded."""
        self._was_over[:] = False

    def note(self, answer: Answer[Any], info: Info) -> None:
        is_over = answer.terminated | answer.truncated
        if self._declared.is_same_step:
            if FINAL_OBS not in info and self._declared.is_capturable:
                raise UserError(
                    f'{_SAME_STEP}a step gave no info["{FINAL_OBS}"]. A capturable env must always give it.'
                )
            self._counts[_SEEN if FINAL_OBS in info else _LACKS_FINAL_OBS] += is_over.any()
            return
        for key in (FINAL_OBS, "final_observation"):
            if key in info:
                raise UserError(f'{_NEXT_STEP}it gives info["{key}"]. {_DECLARE_SAME_STEP}')
        self._counts[_SEEN] += self._was_over.any()
        self._counts[_ENDS_AGAIN] += (self._was_over & is_over).any()
        if not self._declared.transforms_rewards:
            is_rewarded = abs(answer.reward) > 0  # a NaN is a fault of another kind
            if answer.active is not None:
                is_rewarded &= answer.active
            self._counts[_IS_REWARDED] += (self._was_over & is_rewarded.any(-1)).any()
        self._was_over[:] = is_over

    def judge(self) -> None:
        """Raise UserError if the steps so far contradict the mode."""
        counts = to_numpy(self._counts).tolist()
        for place, contradiction in _CONTRADICTIONS.items():
            if counts[place]:
                raise UserError(contradiction)
        self.is_satisfied = counts[_SEEN] >= _ENOUGH_STEPS

"""A teacher with a view of its own. The game records its observations, and its actions are translated here."""

import numpy as np
import torch
from torch import Tensor

from scrimmage.buffers.batch import Batch
from scrimmage.core.columns import TEACHER_IS_MIRRORED, TEACHER_MASK, TEACHER_OBS
from scrimmage.core.state import Array, State
from scrimmage.devices.transfers import download_together, upload
from scrimmage.learners.teacher import Teacher
from scrimmage.policies.heads import Head
from scrimmage.policies.network import Network
from scrimmage.policies.snapshots import rebuild

_CHOICE = "teacher_choice"
_ROWS_AT_ONCE = 1024


class ForeignTeacher(Teacher):
    """Its choices are worked out once in each update, since it may be far larger than its pupil.

    `translation` is empty if both have the same actions. Else it has `distances`, [2, theirs, ours], between two tables
    of actions, or `nearest`, [2, theirs, width], the pupil's action for each of its own. The first axis is the mirror.
    """

    obs_column = TEACHER_OBS

    def __init__(self, network: Network, translation: State) -> None:
        size = network.role.obs.size
        super().__init__(network, list(range(size)), size)
        self._translation = translation
        self._state |= {"translation": translation}

    def prepare(self, steps: Batch) -> Batch:
        return steps.with_columns(**{_CHOICE: self._choices(steps)})

    def loss(self, head: Head, policy: Tensor, batch: Batch) -> Tensor:
        """Where the pupil has no table, this is how unlikely it finds the teacher's best action."""
        if "nearest" in self._translation:
            log_prob, _ = head.evaluate(policy, batch["mask"], batch[_CHOICE])
            return -log_prob
        return head.divergence(batch[_CHOICE], policy, batch["mask"])

    def _choices(self, steps: Batch) -> Tensor:
        """The teacher's choices, as the pupil's logits or else actions. They are translated on the CPU."""
        policy = torch.cat(
            [self.watch(part[TEACHER_OBS], self.state_in(part))[0] for part in steps.split(_ROWS_AT_ONCE)]
        )
        if not self._translation:
            return policy
        columns = [
            self.network.head.probabilities(policy, steps[TEACHER_MASK]),
            steps[TEACHER_IS_MIRRORED],
            steps["mask"],
        ]
        probabilities, is_mirrored, masks = (column.numpy() for column in download_together(columns))
        is_mirrored = is_mirrored.astype(np.intp)
        if "nearest" in self._translation:
            return upload(self._translation["nearest"][is_mirrored, probabilities.argmax(axis=1)], policy.device)
        parts = [slice(start, start + _ROWS_AT_ONCE) for start in range(0, steps.size, _ROWS_AT_ONCE)]
        translated = [self._in_the_pupils_table(probabilities[rows], is_mirrored[rows], masks[rows]) for rows in parts]
        return upload(np.log(np.concatenate(translated) + np.float32(1e-12)), policy.device)

    def _in_the_pupils_table(self, probabilities: Array, is_mirrored: Array, masks: Array) -> Array:
        """Each of the teacher's actions gives its probability to the nearest that the pupil may take."""
        unlikeness = self._translation["distances"]
        choices = unlikeness.shape[2]
        if masks.shape[1]:
            _, first_rows, situations = np.unique(
                np.packbits(masks, axis=1), return_index=True, return_inverse=True, axis=0
            )
            is_legal = masks[first_rows]
        else:
            situations = np.zeros(len(masks), np.intp)
            is_legal = np.ones((1, choices), np.bool_)
        nearest = np.where(is_legal[:, None, None], unlikeness, np.inf).argmin(axis=3)  # [situations, 2, theirs]
        places = nearest[situations.ravel(), is_mirrored] + choices * np.arange(len(masks))[:, None]
        sums = np.bincount(places.ravel(), probabilities.ravel(), len(masks) * choices)
        return sums.reshape(len(masks), choices).astype(np.float32)


def teacher_from(state: State) -> Teacher:
    """A saved `Teacher` or `ForeignTeacher`."""
    network = rebuild(state["network"])
    if "translation" in state:
        return ForeignTeacher(network, state["translation"])
    return Teacher(network, state["inputs"], state["pupil_obs_size"])

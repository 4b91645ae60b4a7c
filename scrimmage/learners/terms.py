"""A loss is a sum of named terms: each one's mean over the batch, times its weight."""

from typing import NamedTuple

from torch import Tensor

from scrimmage.core.errors import UserError
from scrimmage.devices.scalars import Scalar, is_nonzero


class Term(NamedTuple):
    """One term of a loss. With a weight of 0 it is only logged."""

    values: Tensor  # [rows]
    weight: Scalar


def weighted_sum(terms: dict[str, Term], rows: int, row_share: Scalar) -> Tensor | None:
    """The sum over terms and rows of weight * row_share * values. None if it depends on no weight that is trained."""
    per_row = None
    for name, (values, weight) in terms.items():
        if values.shape != (rows,):
            raise UserError(
                f"The loss term {name} has shape {list(values.shape)} for {rows} rows. Give one number for each row: "
                "sum over any other axis, and leave the mean over rows to Scrimmage."
            )
        if not (is_nonzero(weight) and values.requires_grad):
            continue
        scale = weight * row_share
        if per_row is None:
            per_row = values * scale
        else:
            per_row = per_row.addcmul(values, scale) if isinstance(scale, Tensor) else per_row.add(values, alpha=scale)
    return None if per_row is None else per_row.sum()

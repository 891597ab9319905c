"""Round rows group by group. Each trial scale gets its own pass of error feedback, and the cheapest is kept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Floats, Lattice, Levels
from edgekit.quant.rounding.feedback import Feedback
from edgekit.quant.rounding.formats import Format
from edgekit.quant.rounding.scales import Scales, Trials

_MOST_GROWTH = 1.5


def round_rows(weights: Floats, kind: Format, feedback: Feedback) -> NDArray[np.uint8]:
    """Takes (rows, columns), and gives each row's bytes."""
    columns = np.ascontiguousarray(weights.T)
    size, rows = kind.group, np.arange(len(weights))
    scales = Scales(kind, columns)
    values, errors = np.empty_like(columns), np.empty_like(columns)  # in the matrix's order; in the rounding's
    fields: dict[str, NDArray[Any]] = dict(scales.units)
    for start in range(0, len(columns), size):
        turn, first = slice(start, start + size), int(feedback.order[start])
        wanted = original = columns[first : first + size]
        carry = np.eye(size, dtype=np.float32)
        if feedback.carry is not None:
            carry = feedback.carry[turn, turn]
            wanted = original + np.linalg.inv(carry).T @ (feedback.carry[:start, turn].T @ errors[:start])
        # A little-used column can be asked for a huge correction, which must not set its neighbours' scale.
        reach = _MOST_GROWTH * np.abs(original).max(axis=0)
        trials = scales.trials(first // size, np.clip(wanted, -reach, reach), feedback.importance[turn])
        tried, costs = _try(wanted, trials, kind.codebook, carry, feedback.importance[turn])
        best = costs.argmin(axis=0)
        values[first : first + size] = chosen = tried[:, best, rows]
        errors[turn] = original - (chosen * trials.scale[best, rows] - trials.offset[best, rows])
        for name, options in trials.fields.items():
            if name not in fields:
                fields[name] = np.empty((len(columns) // size, len(rows)), options.dtype)
            fields[name][first // size] = options[best, rows]
    return kind.pack(fields | kind.codebook.fields(values))


def _try(
    wanted: Floats, trials: Trials, book: Levels | Lattice, carry: Floats, importance: Floats
) -> tuple[Floats, Floats]:
    """One group's codebook values as (columns, trials, rows), and the cost of each trial."""
    size, step = len(wanted), book.step
    scale = np.where(trials.scale == 0, np.float32(1e-12), trials.scale)
    errors = ((wanted[:, None] + trials.offset) / scale).reshape(size, -1)  # each row becomes its error in turn
    values = np.empty_like(errors)
    # Columns that are rounded at once cannot make up for each other.
    together = carry * (np.arange(size)[:, None] // step == np.arange(size) // step)
    onward = (carry @ np.linalg.inv(together) if step > 1 else carry).T.copy()
    weight = np.square(together) @ importance
    for start in range(0, size, step):
        now = slice(start, start + step)
        values[now] = book.nearest(errors[now] + onward[now, :start] @ errors[:start], weight[now])
        errors[now] -= values[now]
    carried = (carry * np.sqrt(importance)).T @ errors * scale.ravel()
    return values.reshape(size, *scale.shape), np.einsum("ij,ij->j", carried, carried).reshape(scale.shape)

"""GPTQ, group by group. Each candidate scale gets its own pass of error feedback, and the cheapest is kept."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgekit.quant.rounding.codebooks import Codebook, Floats
from edgekit.quant.rounding.formats import BlockFormat
from edgekit.quant.rounding.hessian import Hessian
from edgekit.quant.rounding.scales import ScaleCandidates, ScaleSearch

_MAX_GROWTH = 1.5
_LAZY_COLUMNS = 128  # the errors before them are carried into this many columns with one product


def round_rows(weights: Floats, block_format: BlockFormat, hessian: Hessian) -> NDArray[np.uint8]:
    """Round weights of shape (rows, columns), and return each row's bytes."""
    columns = np.ascontiguousarray(weights.T)
    size, rows = block_format.group, np.arange(len(weights))
    scales = ScaleSearch(block_format, columns, float(np.median(hessian.importance)))
    values, errors = np.empty_like(columns), np.empty_like(columns)  # in matrix order; in rounding order
    fields: dict[str, NDArray[Any]] = dict(scales.block_fields)
    for start in range(0, len(columns), size):
        group, first = slice(start, start + size), int(hessian.order[start])
        wanted = original = columns[first : first + size]
        carry = np.eye(size, dtype=np.float32)
        if hessian.carry is not None:
            carry = hessian.carry[group, group]
            near = start - start % _LAZY_COLUMNS
            if near == start:
                from_far = hessian.carry[:near, near : near + _LAZY_COLUMNS].T @ errors[:near]
            carried = from_far[start - near :][:size] + hessian.carry[near:start, group].T @ errors[near:start]
            wanted = original + np.linalg.inv(carry).T @ carried
        # A little-used column can be asked for a huge correction, which must not set its neighbours' scale.
        limit = _MAX_GROWTH * np.abs(original).max(axis=0)
        candidates = scales.candidates(first // size, np.clip(wanted, -limit, limit), hessian.importance[group])
        tried, costs = _round_group(wanted, candidates, block_format.codebook, carry, hessian.importance[group])
        best = costs.argmin(axis=0)
        chosen = tried[:, best, rows]
        values[first : first + size] = chosen
        errors[group] = original - (chosen * candidates.scale[best, rows] - candidates.offset[best, rows])
        for name, options in candidates.fields.items():
            if name not in fields:
                fields[name] = np.empty((len(columns) // size, len(rows)), options.dtype)
            fields[name][first // size] = options[best, rows]
    return block_format.pack(fields | block_format.codebook.fields(values))


def _round_group(
    wanted: Floats,
    candidates: ScaleCandidates,
    codebook: Codebook,
    carry: Floats,
    importance: Floats,
) -> tuple[Floats, Floats]:
    """Round one group with every candidate scale. Returns the values as (columns, candidates, rows), and the costs."""
    size, step = len(wanted), codebook.step
    scale = np.where(candidates.scale == 0, np.float32(1e-12), candidates.scale)
    errors = ((wanted[:, None] + candidates.offset) / scale).reshape(size, -1)  # targets, until each is rounded
    values = np.empty_like(errors)
    # Columns that are rounded at once cannot make up for each other.
    together = carry * (np.arange(size)[:, None] // step == np.arange(size) // step)
    onward = (carry @ np.linalg.inv(together) if step > 1 else carry).T.copy()
    weight = np.square(together) @ importance
    for start in range(0, size, step):
        now = slice(start, start + step)
        values[now] = codebook.nearest(errors[now] + onward[now, :start] @ errors[:start], weight[now])
        errors[now] -= values[now]
    carried = (carry * np.sqrt(importance)).T @ errors * scale.ravel()
    return values.reshape(size, *scale.shape), np.einsum("ij,ij->j", carried, carried).reshape(scale.shape)

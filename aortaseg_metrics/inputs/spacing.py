"""The `spacing` argument, in the forms that users and data loaders give it."""

from typing import Any

import numpy as np

from ..engine.grid import Floats
from ..errors import InputError
from .arrays import is_rounded, is_tensor, to_numpy


class Spacings:
    """One number for every axis, one per axis, one row per case, or a collated tuple: one tensor per axis."""

    def __init__(self, spacing: Any) -> None:
        parts = list(spacing) if isinstance(spacing, list | tuple) else [spacing]
        if rounded := [part.dtype for part in parts if is_rounded(part)]:
            raise InputError(
                f"the spacing is in {rounded[0]}, which has rounded it. Let it come from the reference's affine, or "
                "keep it out of the tensors that bf16-true and 16-true precision convert."
            )
        try:
            values = [to_numpy(part) for part in parts] if isinstance(spacing, list | tuple) else to_numpy(spacing)
            self.values: Floats = np.array(values, np.float64)
        except (TypeError, ValueError):
            self.values = np.array(np.nan)
        positive = all(0 < value < np.inf for value in self.values.ravel().tolist())
        if not positive or self.values.ndim > 2 or self.values.size == 0:
            raise InputError(f"the spacing is {spacing!r}. Give a positive size in mm for each axis of the array.")
        self._maybe_collated = isinstance(spacing, list | tuple) and self.values.ndim == 2 and is_tensor(parts[0])

    def table(self, cases: int) -> Floats:
        """(cases, axes). A single column is one size for all axes."""
        values = self.values
        if values.ndim == 1 and len(values) not in (2, 3):
            raise InputError(f"the spacing has {len(values)} values. Give one for each of 2 or 3 spatial axes.")
        if values.ndim < 2:
            return values.reshape(1, -1).repeat(cases, axis=0)
        if self._maybe_collated and values.shape[1] == cases and len(values) in (2, 3):
            if len(values) == cases and not np.array_equal(values, values.T):
                raise InputError(
                    f"the spacing is a list of {cases} tensors for {cases} cases, which may be one per case or, from "
                    "a collated tuple, one per axis. Pass one tensor with a row per case: torch.stack(spacing, dim=1) "
                    "for a collated tuple."
                )
            return values.T
        if len(values) not in (1, cases) or values.shape[1] not in (2, 3):
            raise InputError(
                f"the spacing has the shape {values.shape} for {cases} cases. Give a row of 2 or 3 sizes per case."
            )
        return np.broadcast_to(values, (cases, values.shape[1]))

    def ndim(self, cases: int) -> int | None:
        return None if self.values.ndim == 0 else int(self.table(cases).shape[1])

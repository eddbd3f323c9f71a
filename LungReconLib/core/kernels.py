"""Loops that numba compiles."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Cached beside the code or, where that is read-only, in the user's cache folder. With neither, it still runs."""

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:
            return njit(**options)(function)

    return compiled


@njit(inline="always", fastmath=True)
def eased(share: Any) -> Any:
    """Smoothstep from 0 to 1, for kernels. It keeps single precision single."""
    zero, one = np.float32(0), np.float32(1)
    t: Any = min(max(share, zero), one)
    return t * t * (one + (one - t) + (one - t))

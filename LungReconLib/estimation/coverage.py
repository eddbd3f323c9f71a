"""What a survey has shown of the lung, and where to look next."""

from collections.abc import Sequence

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.residuals import Drawn

_WAYS = {"the apex": (0, 0, 1), "the base": (0, 0, -1), "the front": (0, 1, 0), "the back": (0, -1, 0)}
_ENOUGH = 0.2  # of the wall in one direction


def coverage_of(thorax: Thorax, views: Sequence[tuple[Drawn, Array]]) -> dict[str, float]:
    """The share of the ribbed wall that has been seen in each direction. Each view comes with its shown pixels."""
    seen = np.zeros(len(thorax.mesh.triangles) + 1, bool)
    for drawn, shown in views:
        seen[drawn.raster.triangle[shown]] = True
    centres = thorax.inflated[thorax.mesh.triangles[thorax.backdrop :]].mean(axis=1)
    low, high = thorax.chest.extent
    ways = ((centres - (low + high) / 2) / (high - low) @ np.transpose(list(_WAYS.values()))).argmax(axis=1)
    upper = (centres - thorax.chest.axis) @ thorax.chest.up > 0  # the rest lies under the lung
    return {
        name: float(seen[thorax.backdrop : -1] @ (own := upper & (ways == n)).astype(int) / max(own.sum(), 1))
        for n, name in enumerate(_WAYS)
    }


def guidance(coverage: dict[str, float]) -> str:
    covered, least = (
        [name for name, share in coverage.items() if share >= _ENOUGH],
        min(coverage, key=coverage.__getitem__),
    )
    if least in covered:
        return "move the scope in and out, with a fissure in view"
    return f"look towards {least}" + (f" (seen so far: {', '.join(covered)})" if covered else "")

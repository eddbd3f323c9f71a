"""Trees for phantoms, grown by halving the tissue that each branch feeds."""

import numpy as np

from LungReconLib.anatomy.volume import Volume
from LungReconLib.core.geometry import Array, unit

_THINNEST_MM = 0.95


def draw_tube(mask: Volume, start: Array, end: Array, radius: float) -> None:
    radius = max(radius, 0.87 * mask.spacing.max())  # any thinner, and it would fall apart into voxels
    part = mask.around(np.array([start, end]), margin=int(radius / mask.spacing.min()) + 1)
    offsets, along = part.centres() - start, end - start
    nearest = np.clip(offsets @ along / max(along @ along, 1e-9), 0, 1)[:, None] * along
    part.voxels[(np.linalg.norm(offsets - nearest, axis=1) <= radius).reshape(part.voxels.shape)] = True


def grow_tree(mask: Volume, root: Array, tissue: Array, radius: float, rng: np.random.Generator) -> None:
    centre = tissue.mean(axis=0)
    heading = centre - root
    tip = root + (0.42 if radius > 1.26 * _THINNEST_MM else 0.8) * heading
    bend = (root + tip) / 2 + rng.normal(0, 0.03 * np.linalg.norm(heading), 3)
    draw_tube(mask, root, bend, radius)
    draw_tube(mask, bend, tip, 0.92 * radius)
    if radius <= 1.26 * _THINNEST_MM or len(tissue) < 8:
        return
    # The tissue is halved across its widest extent as seen along the branch.
    offsets = tissue - centre
    across = offsets - 0.7 * np.outer(offsets @ unit(heading), unit(heading))
    position = offsets @ (np.linalg.eigh(across.T @ across)[1][:, -1] + rng.normal(0, 0.25, 3))
    first = position < np.quantile(position, rng.uniform(0.38, 0.62))
    for half in (first, ~first):
        grow_tree(mask, tip, tissue[half], radius * half.mean() ** (1 / 3), rng)  # Murray's law

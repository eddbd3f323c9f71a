"""Binary morphology on whole lungs. Shifting slices is some fifty times faster than scipy's general filters."""

import numpy as np
from scipy import ndimage

from LungReconLib.core.geometry import Array


def dilated(mask: Array, steps: int) -> Array:
    """Every third step uses a cube and the others a cross, which together come near a ball."""
    grown = mask
    for step in range(steps):
        before, grown = grown, grown.copy()
        for axis in range(3):
            source = np.moveaxis(grown.copy() if step % 3 == 1 else before, axis, 0)
            target = np.moveaxis(grown, axis, 0)
            target[1:] |= source[:-1]
            target[:-1] |= source[1:]
    return grown


def eroded(mask: Array, steps: int) -> Array:
    return ~dilated(~mask, steps)


def rind_of(mask: Array) -> Array:
    """The outermost voxels."""
    return mask & ~eroded(mask, 1)


def closed(mask: Array, steps: int) -> Array:
    """The mask needs a margin of more than `steps` voxels."""
    return eroded(dilated(mask, steps), steps)


def pieces(mask: Array, diagonal: bool = False) -> tuple[Array, Array]:
    """A label for each connected piece, and the voxel count per label (0 for the background)."""
    labels, count = ndimage.label(mask, np.ones((3, 3, 3)) if diagonal else None)
    return labels, np.bincount(labels[mask], minlength=count + 1)


def without_holes(mask: Array) -> Array:
    """The mask needs a margin of one voxel."""
    labels, _ = ndimage.label(~mask)
    return labels != labels[0, 0, 0]


def spread(labels: Array, into: Array, most_steps: int) -> Array:
    """Grows every label through the free voxels of `into`, so that each goes to the nearest."""
    grown = labels.copy()
    flat, free = grown.ravel(), np.flatnonzero(into & (labels == 0))
    strides = np.array(grown.strides) // grown.itemsize
    for _ in range(most_steps):
        found = np.max([flat.take(free + shift, mode="clip") for shift in (*strides, *-strides)], axis=0)
        if not found.any():
            break
        flat[free] = found
        free = free[found == 0]
    return grown

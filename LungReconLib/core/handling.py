"""How a lung that is being held has moved from where it lay. Lengths are in mm, in the untouched, collapsed lung."""

from dataclasses import dataclass

import numpy as np

from LungReconLib.core.geometry import Array, smoothstep

_GRIP_MM, _BENDING_MM, _BENDING = 12.0, 50.0, 0.4
_ROOT_MM = (5.0, 90.0)  # from the hilum: within the first the lung is held, and past the second it is free
_ACROSS_FISSURES = 0.45  # the share of a pull that reaches the next lobe
_OF_OWN, _OF_UNSEEN, _UNSEEN_MM = 0.25, 0.25, (5.0, 45.0)  # of the error; operations 01 to 04


def squared_distances(first: Array, second: Array) -> Array:
    ours, theirs = ((x - second[0]).astype(np.float32) for x in (first, second))
    return np.maximum((ours**2).sum(axis=1)[:, None] + (theirs**2).sum(axis=1) - 2 * ours @ theirs.T, 0)


def influence(points: Array, shares: Array, centres: Array, parts: Array, hilum: Array) -> Array:
    """(points, centres): how far each point moves for a load at each centre. `shares` are of the lobes, as `parts`.

    In an elastic solid that falls off as 1/r (Kelvin). A lobe is not endless, so it also bends as a whole.
    """
    squares = squared_distances(points, centres)
    solid = (1 - _BENDING) / np.sqrt(1 + squares / _GRIP_MM**2) + _BENDING / np.sqrt(1 + squares / _BENDING_MM**2)
    ours, theirs = (smoothstep(np.linalg.norm(x - hilum, axis=1), *_ROOT_MM) for x in (points, centres))
    coupling = _ACROSS_FISSURES * shares.sum(axis=1, keepdims=True) + (1 - _ACROSS_FISSURES) * shares
    return solid * (coupling * ours[:, None]).astype(np.float32)[:, parts] * theirs.astype(np.float32)


@dataclass(frozen=True)
class Handling:
    centres: Array  # tissue that is being tracked
    parts: Array  # the index of each one's lobe
    loads: Array
    hilum: Array
    most_mm: float  # that any tracked tissue has moved

    def displacements(self, points: Array, shares: Array) -> Array:
        return influence(points, shares, self.centres, self.parts, self.hilum) @ self.loads

    def variances(self, points: Array, shares: Array) -> Array:
        """In each direction. They grow with the pull, and with the distance from what is tracked."""
        unseen = smoothstep(np.sqrt(squared_distances(points, self.centres).min(axis=1)), *_UNSEEN_MM)
        own = np.linalg.norm(self.displacements(points, shares), axis=1)
        return (_OF_OWN * own) ** 2 + (_OF_UNSEEN * self.most_mm * unseen) ** 2

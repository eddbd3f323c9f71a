"""Frames of more than eight bits."""

import numpy as np

from LungReconLib.core.geometry import Array


def bits_of(pixels: Array, known: int = 16) -> int:
    """Cameras put 8 to 14 bits into 16, which shows in glints that clip at exactly the top of that range.

    A picture whose brightest pixel is anything else is only dim, and has the depth that is `known` of its source.
    """
    top = int(pixels.max())
    if (bits := top.bit_length()) in (8, 10, 12, 14) and top >> (bits - 8) == 255 and (known == 16 or bits >= known):
        return bits
    return known if bits <= known else 16


def eight_bit(pixels: Array, bits: int) -> Array:
    return (pixels >> (bits - 8)).astype(np.uint8)

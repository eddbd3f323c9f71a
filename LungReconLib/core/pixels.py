"""Frames of more than eight bits."""

import numpy as np

from LungReconLib.core.geometry import Array


def eight_bit(pixels: Array) -> Array:
    """Cameras put 10, 12 or 14 bits into 16, and a lit scope's glints reach the top of whichever it is."""
    return (pixels >> max(-(-int(pixels.max()).bit_length() // 2) * 2 - 8, 0)).astype(np.uint8)

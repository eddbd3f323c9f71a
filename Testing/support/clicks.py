import numpy as np
from scipy import ndimage

ROLES = {0: "wall", 1: "upper", 2: "middle", 3: "lower", 254: "ignore"}


def clicks_for(mask, count=2):
    """Role, x and y, well inside each region of a true mask."""
    rng, clicks = np.random.default_rng(0), []
    for value, role in ROLES.items():
        if len(inner := np.argwhere(ndimage.distance_transform_edt(mask == value) > 8)):
            clicks += [(role, int(x), int(y)) for y, x in inner[rng.integers(len(inner), size=count)]]
    return clicks

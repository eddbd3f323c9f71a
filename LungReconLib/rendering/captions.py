"""Text on overlay pictures."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from LungReconLib.core.estimate import wrapped
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import COLOURS, MARGIN, REGION, TREES, role_title

_FONT = cv2.FontFace("sans")
_WHITE = (255, 255, 255)
_LETTER = 0.56  # its width in a sentence, at most, as a share of the size


def write_label(
    picture: Array,
    text: str,
    origin: tuple[int, int],
    colour: tuple[int, ...] = _WHITE,
    size: int = 22,
    within: bool = False,
) -> None:
    """On a darkened plate, which reads over any tissue. `origin` is the left end of the baseline."""
    x, y = origin
    width = cv2.getTextSize((0, 0), text, (0, size), _FONT, size)[2]
    if within:
        x, y = origin = max(min(x, picture.shape[1] - width - size), size), min(max(y, size), len(picture) - size)
    picture[max(y - size, 0) : max(y + size // 3 + 1, 0), max(x - size // 4, 0) : max(x + width + size // 4, 0)] //= 4
    cv2.putText(picture, text, origin, colour, _FONT, size)


def legend_of(roles: Sequence[str]) -> dict[str, tuple[int, int, int]]:
    legend = {"- - " * (role == REGION) + role_title(role): COLOURS[role] for role in roles}
    return legend | ({"fainter is deeper": (190, 190, 190)} if set(roles) & set(TREES) else {})


def write_captions(picture: Array, lines: Sequence[str], legend: Mapping[str, tuple[int, int, int]]) -> None:
    """The lines at the top left, and a legend at the bottom left."""
    height, width = picture.shape[:2]
    size = max(min(height // 36, width // 40), 9)
    pitch = size + size // 3 + 1
    for row, line in enumerate(wrapped(lines, int(width / (_LETTER * size)))):
        write_label(picture, line, (size // 2, size + size // 3 + row * pitch), size=size)
    for row, (text, colour) in enumerate(reversed(list(legend.items()))):
        write_label(picture, text, (size // 2, height - size // 2 - row * pitch), colour, size)


def draw_pin(picture: Array, pixel: Array, flagged: bool = False) -> None:
    """A ring with four ticks, which leaves the tissue under it in sight. A flagged one has a question mark."""
    radius = max(len(picture) / 45, 6)
    if flagged:
        write_label(picture, "?", (round(pixel[0] + 2 * radius), round(pixel[1])), COLOURS[MARGIN], round(2 * radius))
    for colour, width in (((0, 0, 0), radius / 3), (_WHITE, radius / 7)):
        centre, thickness = np.rint(16 * pixel).astype(int), max(round(width), 1)
        cv2.circle(picture, centre.tolist(), round(16 * radius), colour, thickness, cv2.LINE_AA, 4)
        for way in np.array([[1, 0], [0, 1], [-1, 0], [0, -1]]) * round(8 * radius):
            cv2.line(picture, (centre + way).tolist(), (centre + 3 * way).tolist(), colour, thickness, cv2.LINE_AA, 4)

"""Keeping an outlined frame for later patients. Examples are passed on, so none counts until the user has seen it."""

from pathlib import Path

import numpy as np

from LungReconLib.core.files import unused_name
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, OUTSIDE_FIELD
from LungReconLib.scope.burnt_in import may_be_writing
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.pictures import write_picture


def tissue_only(frame: Array, mask: Array) -> tuple[Array, Array]:
    """The frame and its mask, blanked wherever they are not known to show tissue."""
    tissue = clear_part(frame) & (mask < IGNORED) & ~may_be_writing(frame)
    return frame * tissue[..., None], np.where(tissue, mask, OUTSIDE_FIELD).astype(np.uint8)


def unchecked_beside(folder: Path) -> Path:
    """Not within it, where they would be passed on with it."""
    return folder.absolute().with_name(f"{folder.absolute().name}-unchecked")


def keep_example(folder: Path, frame: Array, mask: Array, seen: bool) -> Path:
    """Named by number. A picture that has not been `seen` waits beside the folder, until the user moves it in."""
    places = folder / "frames", unchecked_beside(folder), folder / "masks"
    name = unused_name("example", {path.stem for place in places for path in place.glob("*")}) + ".png"
    places[0].mkdir(parents=True, exist_ok=True)
    write_picture(places[2] / name, mask)
    write_picture(places[not seen] / name, frame)
    return places[not seen] / name

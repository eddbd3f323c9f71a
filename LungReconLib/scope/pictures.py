"""Frames and their masks, as files."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, PngImagePlugin

from LungReconLib.core.errors import InputError, concerning, reading
from LungReconLib.core.files import replacing, visible
from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, OUTSIDE_FIELD, WALL
from LungReconLib.scope.calibration import MAX_PIXELS
from LungReconLib.scope.field import lit_part

_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
_SIGNATURE = "LungRecon"
_MASK_VALUES = (WALL, *LOBE_LABELS.values(), IGNORED, OUTSIDE_FIELD)


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def pictures_in(path: Path) -> dict[str, Path]:
    """A picture, or a folder's pictures, by name."""
    with reading(path, "a picture or a folder of pictures"):
        files = [file for file in visible(path) if is_picture(file)] if path.is_dir() else [path]
    named: dict[str, Path] = {}
    for file in files:
        if named.setdefault(file.stem, file) != file:
            raise InputError(f"{file}: {named[file.stem].name} has the same name. Rename or remove one of them.")
    return named


@contextmanager
def _opened(path: Path, expected: str) -> Iterator[Image.Image]:
    with reading(path, expected, SyntaxError, Image.DecompressionBombError), Image.open(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}×{image.height} pixels is past the limit of {MAX_PIXELS:,}")
        yield ImageOps.exif_transpose(image)


def read_frame(path: Path) -> Array:
    with _opened(path, "a PNG, JPEG, BMP, TIFF or WebP picture") as image:
        if image.mode.startswith("I"):  # Pillow would clip 16-bit grey
            image = Image.fromarray((np.asarray(image) // 257).astype(np.uint8))
        return np.array(image.convert("RGB"))


def read_mask(path: Path, frame: Array) -> Array:
    with _opened(path, "an 8-bit PNG mask") as image:
        mask = np.array(image if image.mode in ("L", "P") or image.mode.startswith("I") else image.convert("L"))
    with concerning(path):
        return checked_mask(mask, frame)


def checked_mask(mask: Array, frame: Array) -> Array:
    if mask.shape != frame.shape[:2]:
        raise InputError(f"the mask is {_size(mask)}, but its frame is {_size(frame)}. Save it at the frame's size.")
    flat = mask.ravel()
    values = {flat[0].item(), *np.unique(flat[1:][flat[1:] != flat[:-1]]).tolist()}  # each run once, which is quicker
    if stray := values - set(_MASK_VALUES):
        raise InputError(
            f"the mask holds the value {min(stray)}. Use 0 for chest wall, 1 to 3 for the lobes, 4 for any lung, "
            "254 to ignore and 255 outside the field; or just 0 and 255. Save it as PNG, without smoothing."
        )
    mask = mask.astype(np.uint8)
    if values <= {0, 1} or (values <= {0, 255} and 255 in values and lit_part(frame)[mask == 255].mean() > 0.5):
        return np.where(mask > 0, LOBE_LABELS["lung"], WALL).astype(np.uint8)
    return mask


def _size(picture: Array) -> str:
    return f"{picture.shape[1]}×{picture.shape[0]}"


def write_picture(path: Path, picture: Array, signed: bool = False) -> None:
    """A `signed` PNG can be told from one that the user has made or changed."""
    notes = PngImagePlugin.PngInfo()
    if signed:
        notes.add_text(_SIGNATURE, _signature(picture))
    with replacing(path) as aside:
        Image.fromarray(picture).save(aside, compress_level=2, quality=92, pnginfo=notes)


def is_our_picture(path: Path) -> bool:
    try:
        with _opened(path, "") as image:
            return image.info.get(_SIGNATURE) == _signature(np.array(image))
    except InputError:
        return False


def _signature(picture: Array) -> str:
    return str(zlib.crc32(picture.tobytes()))


def example_files(folder: Path) -> list[tuple[Path, Path]]:
    """Each frame that has a mask, wherever in the tree `frames/` lies beside `masks/`."""
    with reading(folder, "a folder"):
        folders = sorted(
            masks for masks in folder.rglob("masks") if masks.is_dir() and (masks.parent / "frames").is_dir()
        )
    found = []
    for masks in folders:
        frames = pictures_in(masks.parent / "frames")
        found += [(frames[name], mask) for name, mask in pictures_in(masks).items() if name in frames]
    if not found:
        raise InputError(f"{folder}: holds no example. Put frames in frames/, and masks named like them in masks/.")
    return found

"""Frames and their masks, as files."""

import logging
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps, PngImagePlugin

from LungReconLib.core.errors import InputError, concerning, reading
from LungReconLib.core.files import replacing, visible
from LungReconLib.core.formats import PICTURES
from LungReconLib.core.geometry import Array
from LungReconLib.core.names import from_file_name
from LungReconLib.core.pixels import bits_of, eight_bit
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, OUTSIDE_FIELD, WALL
from LungReconLib.scope.calibration import MAX_PIXELS
from LungReconLib.scope.field import lit_part

log = logging.getLogger(__name__)

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP")
_SIGNATURE, _AUTOMATIC = "LungRecon", "LungRecon automatic"
_MASK_VALUES = (WALL, *LOBE_LABELS.values(), IGNORED, OUTSIDE_FIELD)


def is_picture(path: Path) -> bool:
    return path.suffix.lower()[1:] in PICTURES and not path.is_dir()


def pictures_in(path: Path) -> dict[str, Path]:
    """A picture, or a folder's pictures, by name."""
    with reading(path, "a picture or a folder of pictures"):
        files = [file for file in visible(path) if is_picture(file)] if path.is_dir() else [path]
    named: dict[str, Path] = {}
    for file in files:
        if (other := named.setdefault(from_file_name(file.stem), file)) != file:
            raise InputError(f"{file}: {other.name} has the same name. Rename or remove one of them.")
    return named


def masks_for(frames: Iterable[str], folder: Path) -> dict[str, Path]:
    """By their frames' names, whatever another system has made of letter case and accents."""

    def plain(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    masks, names = pictures_in(folder), list(frames)
    alike = {plain(name): masks[name] for name in masks.keys() - set(names)}
    return {name: mask for name in names if (mask := masks.get(name) or alike.get(plain(name)))}


@contextmanager
def _opened(path: Path, expected: str) -> Iterator[ImageFile.ImageFile]:
    faults = SyntaxError, Image.DecompressionBombError, cv2.error
    with reading(path, expected, *faults), Image.open(path, formats=_FORMATS) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width}×{image.height} pixels is past the limit of {MAX_PIXELS:,}")
        yield image


def read_frame(path: Path) -> Array:
    with _opened(path, "a PNG, JPEG, BMP, TIFF or WebP picture") as image:
        if image.mode == "F":
            raise ValueError("its pixels are floating-point numbers, of unknown range")
        deep = image.mode.startswith("I") or ";16" in str(image.tile)
        ImageOps.exif_transpose(image, in_place=True)
        if deep:  # Pillow would clip grey, and keep only the high byte of colour
            pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB)
            if (bits := bits_of(pixels)) == 16 and 0 < pixels.max() < 2**12:
                log.warning("%s: is nearly black in 16 bits. If its camera has fewer, save it with 8.", path)
            return eight_bit(pixels, bits)
        if not image.has_transparency_data:
            return np.array(image if image.mode == "RGB" else image.convert("RGB"))
        pixels = np.array(image.convert("RGBA"))
        return pixels[..., :3] * (pixels[..., 3:] >= min(pixels[..., 3].max(), 1))  # what is clear is outside the field


def read_mask(path: Path, frame: Array, stored_size: tuple[int, int] | None = None) -> Array:
    """A video's mask may have the size at which its frames are stored."""
    with _opened(path, "an 8-bit PNG mask") as image:
        ImageOps.exif_transpose(image, in_place=True)
        values = image.mode in ("L", "F") or image.mode.startswith("I") or (image.mode == "P" and not _in_greys(image))
        mask = np.array(image if values else image.convert("RGBA").convert("L"))
    if mask.shape[::-1] == stored_size:
        mask = cv2.resize(mask, frame.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    with concerning(path):
        return checked_mask(mask, frame)


def _in_greys(image: Image.Image) -> bool:
    """Labelling tools put a mask's values in the palette's indices, and PNG optimisers put them in its colours."""
    used = np.reshape(image.getpalette() or (), (-1, 3))[np.flatnonzero(image.histogram())]
    return bool(
        np.isin(used, _MASK_VALUES).all() and not np.ptp(used, axis=1).any() and len(np.unique(used)) == len(used)
    )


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


def write_picture(path: Path, picture: Array, signed: bool = False, automatic: bool = False) -> None:
    """A `signed` PNG can be told from one that the user has made or changed, and an `automatic` mask from any other."""
    notes = PngImagePlugin.PngInfo()
    if signed:
        notes.add_text(_SIGNATURE, _signature(picture))
    if automatic:
        notes.add_text(_AUTOMATIC, "yes")
    with replacing(path) as aside:
        Image.fromarray(picture).save(aside, compress_level=2, quality=92, pnginfo=notes)


def is_our_picture(path: Path) -> bool:
    try:
        with _opened(path, "") as image:
            return image.info.get(_SIGNATURE) == _signature(np.array(image))
    except InputError:
        return False


def is_automatic(path: Path) -> bool:
    with _opened(path, "a mask") as image:
        return _AUTOMATIC in image.info


def preview_beside(mask: Path) -> Path:
    return mask.with_name(f"{mask.stem}.preview.jpg")


def write_preview(path: Path, picture: Array) -> None:
    with replacing(path) as aside:
        Image.fromarray(picture).save(aside, quality=88, comment=_SIGNATURE)


def is_our_preview(path: Path) -> bool:
    try:
        with _opened(path, "") as image:
            return image.info.get("comment") == _SIGNATURE.encode()
    except InputError:
        return False


def _signature(picture: Array) -> str:
    return str(zlib.crc32(picture.tobytes()))


def examples_in(folder: Path) -> dict[str, tuple[Path, Path]]:
    """By name: each frame of `frames/` that has a mask in `masks/`, and that mask."""
    if not all((folder / kind).is_dir() for kind in ("frames", "masks")):
        return {}
    frames = pictures_in(folder / "frames")
    return {name: (frames[name], mask) for name, mask in masks_for(frames, folder / "masks").items()}


def example_files(folder: Path) -> list[tuple[Path, Path]]:
    """Each frame that has a mask, wherever in the tree `frames/` lies beside `masks/`."""
    with reading(folder, "a folder"):
        folders = sorted(folder.rglob("masks"))
    found = [pair for masks in folders for pair in examples_in(masks.parent).values()]
    if not found:
        raise InputError(f"{folder}: holds no example. Put frames in frames/, and masks named like them in masks/.")
    return found

"""What an overlay shows. Nodules and their regions always are. It loads no library, because --help lists these."""

from collections.abc import Collection, Sequence

from LungReconLib.core.errors import InputError
from LungReconLib.core.roles import TREES

LAYERS = ("lobes", "marks", "margins", "near", "staples", "borders", "surfaces", "further", *TREES)
_USUAL = ("lobes", "marks", "margins", "near")
PRESETS = {
    "nodule": _USUAL,
    "least": ("marks",),
    "wedge": (*_USUAL, "staples"),
    "segments": (*_USUAL, "borders"),
    "anatomy": ("lobes", "marks", "margins", "surfaces", "further", *TREES),
}
DEFAULT_PRESET = "nodule"


def layers_for(show: Sequence[str], further: Collection[str] = ()) -> set[str]:
    """Layers and the names of `further` structures add to the presets that are named, or to the default one."""
    for word in show:
        if word not in (*PRESETS, *LAYERS, *further):
            raise InputError(f"{word!r} cannot be shown. Use {', '.join((*PRESETS, *LAYERS, *further))}.")
    presets = [x for x in show if x in PRESETS] or [DEFAULT_PRESET]
    return {*show, *(layer for x in presets for layer in PRESETS[x])}

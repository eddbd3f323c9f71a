"""The commands' work as Python functions, with their options as keywords.

Each imports what it needs, so that `inspect` does not wait for torch.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from LungReconLib.core.errors import InputError
from LungReconLib.core.files import PathLike, optional_path, paths_of
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, silent
from LungReconLib.core.roles import SIDES
from LungReconLib.core.settings import Settings

if TYPE_CHECKING:
    from LungReconLib.api.patient import Patient

Roles = Mapping[str | int, str]


def train(
    segmentations: PathLike | Sequence[PathLike],
    *,
    side: str,
    scope: PathLike | None = None,
    fov: float | None = None,
    view: PathLike | Sequence[PathLike] = (),
    port: str | Sequence[str] = (),
    scope_angle: float | None = None,
    model: PathLike | None = None,
    cbct: PathLike | None = None,
    transform: PathLike | None = None,
    examples: PathLike | None = None,
    role: Roles | None = None,
    method: str = Settings.method,
    translation: str = Settings.translation,
    range: str = Settings.camera_range,
    pictures: int = Settings.pictures,
    seed: int = Settings.seed,
    label: str | None = None,
    output: PathLike | None = None,
    progress: Progress = silent,
) -> "Patient":
    """Prepares a patient, on simulated views of their lung.

    Args:
        segmentations: The CT's segmentation: one or several files or folders.
        side: The operated lung, "right" or "left".
        scope: The scope's calibration.
        fov: In place of `scope`, the degrees that its field spans.
        view: One or several planned views. They only narrow the search.
        port: One or several, such as "7 mid-axillary". They only narrow the search.
        scope_angle: Degrees that the line of sight tips down from the shaft, unless the calibration says.
        model: From `build_model`. Without one, this lung's collapse is simulated.
        cbct: The segmentation of this patient's collapsed lung, on which the model is centred.
        transform: From `cbct` to the CT. Without one, the scans are aligned on their airways.
        examples: A folder with frames/ beside masks/, on which the segmentation network is fine-tuned.
        role: What each segment is, by its name or value, where its name does not say.
        method: "fit", or "paper" for the published method.
        translation: Of the published method, "vae" or "canny".
        range: How far the scope may stray from a view, "wide" or "narrow".
        pictures: How many are simulated. Time and memory follow it.
        seed: The same inputs and seed give the same patient.
        label: Names the case on overlays.
        output: Where to write the patient and a plot of any losses. Without it, nothing is written.
        progress: Is called with each step.
    """
    from LungReconLib.scope.calibration import read_scope, read_view

    settings = Settings(
        method, range, translation, pictures, seed, [port] if isinstance(port, str) else list(port), scope_angle
    )
    if transform and not cbct:
        raise InputError("--transform moves the cone-beam CT. Give --cbct too.")
    if (scope is None) == (fov is None):
        raise InputError("give either the scope's calibration as scope, or its field of view as fov.")
    optics, views = read_scope(Path(scope)) if scope else float(fov or 0), list(map(read_view, paths_of(view)))

    from LungReconLib.api import planning, training

    model, cbct, transform, examples, output = map(optional_path, (model, cbct, transform, examples, output))
    lung = planning.LungFiles(paths_of(segmentations), _side(side), model, _roles(role), {}, cbct, transform)
    return training.train(training.Case(lung, optics, views, examples, label), settings, output, progress)


def inspect(
    segmentations: PathLike | Sequence[PathLike], *, side: str | None = None, role: Roles | None = None
) -> dict[str, Any]:
    """What a segmentation holds: its `side`, the volume and centroid of its `structures`, and more.

    `further` names the other structures that follow the lung, and `unused` the rest.

    Args:
        segmentations: One or several files or folders.
        side: The lung that is meant, if the segmentation does not tell.
        role: What each segment is, by its name or value, where its name does not say.
    """
    from LungReconLib.api import inspection

    return inspection.inspect(paths_of(segmentations), side and _side(side), _roles(role))


def register(
    ct: PathLike,
    cbct: PathLike,
    *,
    side: str,
    points: ArrayLike,
    transform: PathLike | None = None,
    role: Roles | None = None,
) -> Array:
    """Moves points of the inflated lung to where they lie in the collapsed one. Returns them (n, 3), in the CT's RAS.

    Args:
        ct: The segmentation of the inflated lung.
        cbct: The segmentation of the collapsed lung.
        side: "right" or "left".
        points: Positions (n, 3) in the CT's RAS.
        transform: From `cbct` to `ct`. Without one, the scans are aligned on their airways.
        role: What each segment is, by its name or value, where its name does not say.
    """
    from LungReconLib.api import registration

    positions = np.asarray(points, float)
    if positions.shape[1:] != (3,) or not positions.size or not np.isfinite(positions).all():
        raise InputError("points must be finite numbers of shape (n, 3), in the CT's RAS.")
    files = registration.PairFiles(Path(ct), Path(cbct), optional_path(transform))
    return registration.moved_points(files, _side(side), _roles(role), positions, "points")[0]


def build_model(
    cohort: PathLike, *, side: str, output: PathLike, role: Roles | None = None, progress: Progress = silent
) -> dict[str, Any]:
    """Learns how lungs collapse from CT and cone-beam CT pairs. Returns the report, which is written beside the model.

    Args:
        cohort: A folder with one folder for each patient, holding ct.* and cbct.*.
        side: "right" or "left".
        output: Where to write the model.
        role: What each segment is, by its name or value, where its name does not say.
        progress: Is called with each step.
    """
    from LungReconLib.api import cohorts

    return cohorts.build_model(cohorts.pairs_in(Path(cohort)), _side(side), _roles(role), Path(output), progress)


def sources() -> list[str]:
    """The names of the capture cards and cameras that are plugged in."""
    from LungReconLib.scope.live import devices

    return list(devices())


def _side(side: str) -> str:
    if side.lower() not in SIDES:
        raise InputError(f"{side!r} is not a side. Use {' or '.join(SIDES)}.")
    return side.lower()


def _roles(roles: Roles | None) -> dict[str, str]:
    return {str(segment): role.lower() for segment, role in (roles or {}).items()}

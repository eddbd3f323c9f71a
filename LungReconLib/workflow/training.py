"""The step `train`: everything that can be done for a patient before surgery."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from LungReconLib.core.camera import Optics, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.settings import Settings
from LungReconLib.estimation.paper import NEEDS_MASKS, PaperEstimator, lung_colour
from LungReconLib.learning.observation import Observation, observe_example
from LungReconLib.learning.paper import train_networks
from LungReconLib.rendering.contours import PICTURE_SIZE, Sampling
from LungReconLib.rendering.plots import is_our_plot, plot_losses
from LungReconLib.scope.lens import pinhole_for
from LungReconLib.scope.pictures import example_files, read_frame, read_mask
from LungReconLib.shape.isosurfaces import surfaces_of
from LungReconLib.shape.ownership import STILL_MM, nearest_lobe
from LungReconLib.workflow.archive import digest, is_archive
from LungReconLib.workflow.outputs import beside, claim
from LungReconLib.workflow.patient import Patient, save_patient
from LungReconLib.workflow.planning import LungFiles, plan_for

log = logging.getLogger(__name__)

MAX_EXAMPLES = 10_000


@dataclass(frozen=True)
class Case:
    """What the user brings."""

    lung: LungFiles
    optics: Optics
    view: View | None = None  # without one, a standard port is proposed
    examples: Path | None = None
    label: str | None = None  # for overlays; the output's name without one


def train(case: Case, settings: Settings, output: Path, progress: Progress = silent) -> Patient:
    """Writes the patient and, beside it, a plot of the losses."""
    claim(output, partial(is_archive, kind="patient"))
    claim(plot := beside(output, ".losses.png"), is_our_plot)
    pinhole, side = pinhole_for(case.optics, *PICTURE_SIZE), case.lung.side
    files = example_files(case.examples) if case.examples else []
    if len(files) > MAX_EXAMPLES:
        raise InputError(f"{case.examples}: holds {len(files):,} examples. Give at most {MAX_EXAMPLES:,}.")
    plan = plan_for(case.lung)
    collapse, centres = plan.collapse, plan.nodule_centres
    if not centres:
        log.warning("No tumor was found in this lung. To show one, name its segment tumor, or use --role NAME=tumor.")
    view = case.view or plan.proposed_view()
    if np.isinf(nearest_lobe(collapse.labels, np.array([view.position, view.focal_point]), STILL_MM)[1]).all():
        raise InputError(
            "the planned view is nowhere near this lung. Check that it is of this CT, and in RAS, not LPS."
        )
    if case.view is None:
        log.warning(
            "No view was given. Hold the scope at %s, looking at %s (RAS), with the ribs at the top of the picture.",
            view.position.round().tolist(),
            view.focal_point.round().tolist(),
        )
    with ThreadPoolExecutor(2) as pool:
        examples = list(counted(pool.map(_example, files), len(files), "Reading examples", progress)) if files else []

    sampling = Sampling(view, settings.camera_reach(side))
    networks, losses = train_networks(
        collapse.surfaces.mesh, collapse.modes[0], sampling, pinhole, examples, settings, progress
    )
    estimator = PaperEstimator(collapse, sampling, pinhole, networks, lung_colour(examples) if examples else None)
    if estimator.needs_masks:
        log.warning("Note that %s (--masks). With --examples, it also reads colour frames.", NEEDS_MASKS)
    digests = {
        "segmentations": digest(case.lung.segmentations, case.lung.roles),
        "model": digest([case.lung.model]),
        "examples": digest(path for pair in files for path in pair),
    }
    label = case.label or output.name
    patient = Patient(label, side, settings, case.optics, estimator, surfaces_of(plan.lung), centres, digests)
    save_patient(output, patient)
    plot_losses(losses, plot)
    return patient


def _example(files: tuple[Path, Path]) -> Observation:
    frame_path, mask_path = files
    frame = read_frame(frame_path)
    return observe_example(frame, read_mask(mask_path, frame))

"""The step `train`: everything that can be done for a patient before surgery."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungReconLib.api.patient import Patient, is_patient
from LungReconLib.api.planning import LungFiles, Plan, plan_for
from LungReconLib.baseline.contours import PICTURE_SIZE, Sampling
from LungReconLib.baseline.estimator import NEEDS_MASKS, PaperEstimator, lung_colour
from LungReconLib.baseline.observation import observe_example
from LungReconLib.baseline.training import train_networks
from LungReconLib.core.camera import Optics, View
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import UNLABELLED
from LungReconLib.core.geometry import Array
from LungReconLib.core.names import from_file_name
from LungReconLib.core.progress import Progress, counted, even_share, silent
from LungReconLib.core.settings import MOST_VIEWS, Settings
from LungReconLib.core.threads import cores
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.estimator import FitEstimator
from LungReconLib.estimation.preparation import prepare
from LungReconLib.networks.training import History
from LungReconLib.planning.ports import SearchSpace
from LungReconLib.registration.ownership import STILL_MM, nearest_lobe
from LungReconLib.rendering.plots import is_our_plot, plot_losses
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.lens import pinhole_for
from LungReconLib.scope.pictures import example_files, read_frame, read_mask
from LungReconLib.storage.archive import digest
from LungReconLib.storage.outputs import beside, writing
from LungReconLib.storage.patient import Estimator, write_patient

log = logging.getLogger(__name__)

MAX_EXAMPLES = 10_000
_USED_EXAMPLES = 96  # as many as fine-tuning draws

ExampleFiles = Sequence[tuple[Path, Path]]


@dataclass(frozen=True)
class Case:
    """What the user brings."""

    lung: LungFiles
    optics: Optics
    views: Sequence[View] = ()  # they narrow the search; the published method needs one, and is proposed one
    examples: Path | None = None
    label: str | None = None  # for overlays


def train(case: Case, settings: Settings, output: Path | None, progress: Progress = silent) -> Patient:
    """Given an output, it writes the patient and, beside it, a plot of the losses."""
    if settings.method == "paper" and len(case.views) > 1:
        raise InputError("the published method learns one view. Give --view once, and train again for another port.")
    if len(case.views) > MOST_VIEWS:
        raise InputError(f"there are {len(case.views)} views. Give at most {MOST_VIEWS}.")
    label = from_file_name(case.label or UNLABELLED)
    if output is None:
        return _patient_for(case, settings, label, progress)[0]
    with writing({output: is_patient, beside(output, ".losses.png"): is_our_plot}) as files:
        patient, losses = _patient_for(case, settings, label, progress)
        write_patient(files[0], patient)
        plot_losses(losses, files[1])
    return patient


def _patient_for(case: Case, settings: Settings, label: str, progress: Progress) -> tuple[Patient, dict[str, History]]:
    pinhole_for(case.optics, *PICTURE_SIZE)  # refuses an impossible field of view before the work
    files = example_files(case.examples) if case.examples else []
    if len(files) > MAX_EXAMPLES:
        raise InputError(f"{case.examples}: holds {len(files):,} examples. Give at most {MAX_EXAMPLES:,}.")
    lung, plan = case.lung, plan_for(case.lung, settings.method)
    if not plan.nodule_centres:
        log.warning("No tumor was found in this lung. To show one, name its segment tumor, or use --role NAME=tumor.")
    views = case.views or [plan.proposed_view()] * (settings.method == "paper")
    if views and not case.views:
        log.warning(
            "No view was given. Hold the scope at %s, looking at %s (RAS), with the ribs at the top of the picture.",
            views[0].position.round().tolist(),
            views[0].focal_point.round().tolist(),
        )
    estimator, losses = trained(plan, case.optics, views, files, settings, progress)
    if estimator.needs_masks:
        log.warning("Note that %s (--masks). With --examples, it also reads colour frames.", NEEDS_MASKS)
    digests = {
        "segmentations": digest(lung.segmentations, lung.roles),
        "model": digest(filter(None, [lung.model, lung.patient])),
        "cone_beam": digest(filter(None, [lung.cbct, lung.transform])),
        "examples": digest(path for pair in files for path in pair),
    }
    return Patient(
        label, lung.side, settings, case.optics, estimator, plan.meshes, plan.nodule_centres, digests, plan.further
    ), losses


def trained(
    plan: Plan, optics: Optics, views: Sequence[View], examples: ExampleFiles, settings: Settings, progress: Progress
) -> tuple[Estimator, dict[str, History]]:
    """Also returns each network's losses."""
    for view in views:
        if np.isinf(nearest_lobe(plan.lung.labels, np.array([view.position, view.focal_point]), STILL_MM)[1]).all():
            raise InputError(
                "the planned view is nowhere near this lung. Check that it is of this CT, and in RAS, not LPS."
            )
    if settings.method == "paper":
        return _by_the_paper(plan, optics, views[0], examples, settings, progress)
    return _by_default(plan, views, examples, settings, progress)


def _by_default(
    plan: Plan, views: Sequence[View], files: ExampleFiles, settings: Settings, progress: Progress
) -> tuple[FitEstimator, dict[str, History]]:
    examples = _read(even_share(files, _USED_EXAMPLES), example_on_canvas, progress)
    thorax = Thorax.of(plan.collapse, plan.chest)
    return prepare(
        plan.collapse,
        thorax,
        SearchSpace.of(plan.chest, views, settings),
        [x for x in examples if x],
        settings,
        progress,
    )


def _by_the_paper(
    plan: Plan, optics: Optics, view: View, files: ExampleFiles, settings: Settings, progress: Progress
) -> tuple[PaperEstimator, dict[str, History]]:
    collapse, pinhole, examples = (
        plan.collapse,
        pinhole_for(optics, *PICTURE_SIZE),
        _read(files, observe_example, progress),
    )
    sampling = Sampling(view, np.array(settings.camera_reach(plan.lung.side)))
    networks, losses = train_networks(
        collapse.surfaces.mesh, collapse.modes[0], sampling, pinhole, examples, settings, progress
    )
    return PaperEstimator(collapse, sampling, pinhole, networks, lung_colour(examples) if examples else None), losses


def _read[T](files: ExampleFiles, prepared: Callable[[Array, Array], T], progress: Progress) -> list[T]:
    def example(pair: tuple[Path, Path]) -> T:
        frame = read_frame(pair[0])
        return prepared(frame, read_mask(pair[1], frame))

    with ThreadPoolExecutor(cores()) as pool:
        return list(counted(pool.map(example, files), len(files), "Reading examples", progress)) if files else []

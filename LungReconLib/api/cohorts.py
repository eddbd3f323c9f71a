"""The step `build-model`: a collapse model from CT and cone-beam CT pairs."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from LungReconLib import PROGRAM
from LungReconLib.anatomy.reading import is_segmentation_file
from LungReconLib.api.registration import PairFiles, registered
from LungReconLib.core.errors import InputError, concerning, reading
from LungReconLib.core.files import visible, write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.threads import cores
from LungReconLib.deformation.cohort import correspond, typical_templates, vertex_displacements
from LungReconLib.deformation.model import ShapeModel, Surfaces, fit_model, leave_one_out
from LungReconLib.registration.layouts import VERTICES, misplaced_lobe, parts_of
from LungReconLib.registration.pairs import MOST_DISTANCE_MM, Pair
from LungReconLib.storage.archive import digest, is_archive
from LungReconLib.storage.model import Model, save_model
from LungReconLib.storage.outputs import beside, is_our_json, writing

log = logging.getLogger(__name__)

PAIRS = (2, 1000)
_MOST_REMAINING = 0.95
_MOST_MISFIT = 2.5  # times the median
_FINE_FIT_MM = 0.5  # a fit this close is never held against a pair
_MOST_THREADS = 4  # each holds two whole scans while it reads them

Report = dict[str, Any]
Samples = dict[str, dict[str, tuple[Surfaces, Array]]]  # by layout and patient: the meshes, and how they move


def pairs_in(cohort: Path, any_needed: bool = True) -> dict[str, PairFiles | str]:
    """Each patient's files, or what is wrong with them."""
    with reading(cohort, "a folder with one folder per patient"):
        folders = list(filter(Path.is_dir, visible(cohort)))
        with concerning(cohort):
            _check_count(len(folders))
        found = {folder.name: _files_in(folder) for folder in folders}
    if not found or (any_needed and not any(isinstance(files, PairFiles) for files in found.values())):
        raise InputError(
            f"{cohort}: holds no pair. Give a folder with one folder per patient, each with ct.* and cbct.*."
        )
    return found


def _check_count(count: int) -> None:
    if count > PAIRS[1]:
        raise InputError(f"there are {count:,} patients. Give at most {PAIRS[1]:,}.")


def named(folder: Path, stem: str) -> list[Path]:
    return [path for path in visible(folder) if path.name.lower().split(".")[0] == stem]


def scans_named(folder: Path, stem: str) -> list[Path]:
    paths = [path for path in named(folder, stem) if path.is_dir() or is_segmentation_file(path)]
    return [path for path in paths if ".seg." in path.name.lower()] or paths  # the scan often lies beside them


def _files_in(folder: Path) -> PairFiles | str:
    scans = {stem: scans_named(folder, stem) for stem in ("ct", "cbct")}
    for stem, paths in scans.items():
        if len(paths) != 1:
            return f"{folder}: needs one {stem}.* file or folder, and has {len(paths)}."
    transforms = named(folder, "cbct_to_ct")
    if len(transforms) > 1:
        return f"{folder}: has more than one cbct_to_ct.*. Keep one."
    return PairFiles(scans["ct"][0], scans["cbct"][0], transforms[0] if transforms else None)


def build_model(
    cohort: Mapping[str, PairFiles | str],
    side: str,
    roles: Mapping[str, str],
    output: Path,
    progress: Progress = silent,
) -> Report:
    """Writes the model and, beside it, the report. The report names patients' folders, and stays in the hospital."""
    ours = {
        output: partial(is_archive, kind="model"),
        beside(output, ".report.json"): partial(is_our_json, key="layouts"),
    }
    with writing(ours) as (model_file, report_file):
        results, samples = registered_cohort(cohort, side, roles, progress)
        layouts = models_from(samples)
        used = [x for name, x in cohort.items() if isinstance(x, PairFiles) and isinstance(results[name], Pair)]
        inputs = digest((path for files in used for path in vars(files).values() if path), roles)
        save_model(model_file, Model(side, layouts, len(used), inputs))
        report = {
            "program": PROGRAM,
            "side": side,
            "pairs": [_pair_report(name, cohort[name], result) for name, result in results.items()],
            "layouts": {layout: _layout_report(shape, samples[layout]) for layout, shape in layouts.items()},
        }
        write_json(report_file, report)
    return report


def registered_cohort(
    cohort: Mapping[str, PairFiles | str], side: str, roles: Mapping[str, str], progress: Progress
) -> tuple[dict[str, Pair | str], Samples]:
    """Each patient's pair, or why it was left out; and what the used ones give a model."""
    _check_count(len(cohort))
    with threadpool_limits(1), ThreadPoolExecutor(min(cores(), _MOST_THREADS)) as pool:
        try:
            tried = pool.map(partial(usable_pair, side=side, roles=roles), cohort.values())
            results = dict(zip(cohort, list(counted(tried, len(cohort), "Registering pairs", progress))))
            _leave_out_misfits(results)
            return results, _samples(results, pool, progress)
        finally:
            pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole cohort


def models_from(samples: Samples, without: str | None = None) -> dict[str, ShapeModel]:
    """By layout."""
    kept = {layout: [x for name, x in by_name.items() if name != without] for layout, by_name in samples.items()}
    with threadpool_limits(1):
        return {layout: fit_model(*zip(*pairs)) for layout, pairs in kept.items() if len(pairs) >= PAIRS[0]}


def usable_pair(files: PairFiles | str, side: str, roles: Mapping[str, str]) -> Pair | str:
    if isinstance(files, str):
        return files
    try:
        pair = registered(files, side, roles)
    except InputError as error:
        return str(error)
    if fault := misplaced_lobe(pair.inflated):
        return f"{files.ct}: {fault}. Correct the lobes' names."
    if pair.remaining_volume > _MOST_REMAINING:
        return (
            f"{files.cbct}: the lung has {pair.remaining_volume:.0%} of its volume in the CT, so it is not collapsed."
        )
    return replace(pair, inflated=replace(pair.inflated, trees={}, nodules={}))


def _leave_out_misfits(results: dict[str, Pair | str]) -> None:
    """How well a pair can fit depends on the scanner and the segmenting, so the cohort sets the standard."""
    pairs = {name: pair for name, pair in results.items() if isinstance(pair, Pair)}
    typical = np.median([pair.misfit for pair in pairs.values()] or [0])
    for name, pair in pairs.items():
        if pair.misfit > _MOST_MISFIT * typical and pair.distance_mm > _FINE_FIT_MM:
            results[name] = (
                f"it fits {pair.misfit / typical:.1f} times as badly as the cohort's typical pair. "
                "Check that both scans are of one patient, and their segmentations."
            )


def _samples(results: dict[str, Pair | str], pool: ThreadPoolExecutor, progress: Progress) -> Samples:
    """For each layout that most pairs have. Pairs that no template fits get their reason in `results`."""
    pairs = {name: pair for name, pair in results.items() if isinstance(pair, Pair)}
    _check_enough(results)
    found = {}
    for layout in VERTICES:
        lungs = {name: pair.inflated for name, pair in pairs.items() if parts_of(pair.inflated, layout)}
        if len(lungs) >= len(pairs) / 2:
            templates = typical_templates(list(lungs.values()), layout)
            fits = pool.map(partial(correspond, layout=layout, templates=templates), lungs.values())
            found[layout] = dict(zip(lungs, list(counted(fits, len(lungs), f"Meshing ({layout})", progress))))
    for name, fit in (item for layout_fits in found.values() for item in layout_fits.items()):
        if fit and fit.distance_mm > MOST_DISTANCE_MM:
            results[name] = f"its lobes are unlike the others': their mesh stays {fit.distance_mm:.1f} mm off."
    _check_enough(results)
    for name, result in results.items():
        if isinstance(result, str):
            log.warning("Left out %s: %s", name, result)
    return {
        layout: {
            name: (fit.surfaces, vertex_displacements(pairs[name], fit))
            for name, fit in layout_fits.items()
            if fit and isinstance(results[name], Pair)
        }
        for layout, layout_fits in found.items()
    }


def _check_enough(results: Mapping[str, Pair | str]) -> None:
    faults = [f"\n  {name}: {result}" for name, result in results.items() if isinstance(result, str)]
    if len(results) - len(faults) < PAIRS[0]:
        usable = len(results) - len(faults)
        raise InputError(
            f"a model needs at least {PAIRS[0]} usable pairs, and there are {usable}.{''.join(faults[:10])}"
        )


def _pair_report(name: str, files: PairFiles | str, result: Pair | str) -> Report:
    if isinstance(result, str) or isinstance(files, str):
        return {"name": name, "status": "left out", "reason": result}
    return {
        "name": name,
        "status": "used",
        "aligned_by": "transform" if files.transform else "airways",
        "cut_off": result.cut_off,
        "remaining_volume": round(result.remaining_volume, 3),
        "fit_mm": {part: round(fit.distance_mm, 2) for part, fit in result.registrations.items()},
    }


def _layout_report(shape: ShapeModel, samples: Mapping[str, tuple[Surfaces, Array]]) -> Report:
    names = list(samples)
    with threadpool_limits(1):
        errors = {names[n]: error for n, error in leave_one_out(*zip(*samples.values())).items()}
    rows = {name: {key: round(value, 2) for key, value in asdict(error).items()} for name, error in errors.items()}
    keys = next(iter(rows.values()))
    return {
        "vertices": len(shape.template.mesh.vertices),
        "triangles": len(shape.template.mesh.triangles),
        "variance_explained": shape.variance_explained.round(4).tolist(),
        "leave_one_out": {key: round(float(np.mean([row[key] for row in rows.values()])), 2) for key in keys},
        "leave_one_out_by_pair": rows,
    }

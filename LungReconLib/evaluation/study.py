"""The step `evaluate`: each patient of a cohort, estimated with what is learned from the others."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.reading import read_segmentation
from LungReconLib.anatomy.transforms import read_transform
from LungReconLib.api import cohorts
from LungReconLib.api.planning import Plan, plan_of
from LungReconLib.api.registration import PairFiles, collapsed_lung
from LungReconLib.api.session import Session
from LungReconLib.api.training import MAX_EXAMPLES, ExampleFiles, trained
from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope, View
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.roles import LOBE_LABELS
from LungReconLib.core.settings import Settings
from LungReconLib.deformation.meshes import DeformableMeshes
from LungReconLib.evaluation.report import (
    MEAN,
    NO_COLLAPSE,
    OURS,
    PAPER,
    USED,
    Findings,
    Outcome,
    report_files,
    write_report,
)
from LungReconLib.evaluation.truth import Dye, Scan, Score, outline_px, used_in_theatre
from LungReconLib.registration.pairs import Pair
from LungReconLib.scope.calibration import read_scope, read_view
from LungReconLib.scope.pictures import examples_in, pictures_in, read_frame, read_mask
from LungReconLib.storage.model import layouts_digest
from LungReconLib.storage.outputs import writing
from LungReconLib.storage.patient import Estimator

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Study:
    cohort: Path
    side: str
    roles: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    patients: Sequence[str] = ()  # to be estimated; all without any


def evaluate(study: Study, output: Path, progress: Progress = silent) -> list[list[str]]:
    """Writes the report and its table. Returns the report's summary."""
    files = cohorts.pairs_in(study.cohort)
    if unknown := [name for name in study.patients if name not in files]:
        raise InputError(f"{study.cohort}: has no patient {unknown[0]!r}. Check --patient.")
    with writing(report_files(output)) as (page, table):
        return write_report(_findings(study, files, progress), page, table)


def _findings(study: Study, files: Mapping[str, PairFiles | str], progress: Progress) -> Findings:
    pairs, samples = cohorts.registered_cohort(files, study.side, study.roles, progress)
    examples = {name: examples_in(study.cohort / name).values() for name in files}
    findings, names = Findings(study.side, study.settings), list(study.patients or files)
    for name in counted(names, len(names), "Evaluating patients", progress):
        others = [pair for other, pairs_of_files in examples.items() if other != name for pair in pairs_of_files]
        try:
            findings.outcomes[name] = _outcome(study, name, files[name], pairs[name], samples, others[:MAX_EXAMPLES])
        except InputError as error:
            findings.left_out[name] = str(error)
            log.warning("Did not evaluate %s: %s", name, error)
    if not findings.outcomes:
        raise InputError(f"{study.cohort}: no patient could be evaluated. {next(iter(findings.left_out.values()))}")
    return findings


def _outcome(
    study: Study, name: str, files: PairFiles | str, pair: Pair | str, samples: cohorts.Samples, examples: ExampleFiles
) -> Outcome:
    folder = study.cohort / name
    frames = pictures_in(folder / "frames") if (folder / "frames").is_dir() else {}
    cts = cohorts.scans_named(folder, "ct")
    if len(cts) != 1 or not (frames or isinstance(pair, Pair)):
        raise InputError(pair if isinstance(pair, str) else f"{folder}: needs one ct.*.")
    models = cohorts.models_from(samples, without=name)
    if not models:
        raise InputError(f"without {name}, the cohort has under {cohorts.PAIRS[0]} usable pairs.")
    lung, scan = read_lung(cts, study.side, study.roles)[0], None
    with concerning(cts[0]):
        plans = {PAPER: plan_of(lung, models, None, "paper"), OURS: plan_of(lung, models, None, Settings.method)}
    plans = {NO_COLLAPSE: plans[OURS], MEAN: plans[OURS], **plans}
    if isinstance(files, PairFiles) and isinstance(pair, Pair):
        to_ct = read_transform(files.transform) if files.transform else None
        collapsed = collapsed_lung(lung, read_segmentation([files.cbct], study.roles), to_ct)
        scan = Scan(plans[OURS].nodule_centres, collapsed, pair)
    view = read_view(found[0]) if (found := cohorts.named(folder, "view")) else plans[OURS].proposed_view()
    planned = view.world_to_camera()
    blind = {NO_COLLAPSE: Estimate(np.zeros(1), planned), MEAN: Estimate(np.ones(1), planned)}
    outcome = Outcome(layouts_digest(models), list(lung.nodules), scan.sources if scan else {})
    if not frames:
        outcome.scores[""] = {method: _score(plans[method], estimate, scan) for method, estimate in blind.items()}
        return outcome
    optics, judge = _scope_in(folder), _Judge(folder, plans, scan, outcome)
    sessions = {
        x: Session(_trained(plans[x], optics, view, examples, study.settings, x), _viewer(name, plans[x]), optics)
        for x in (PAPER, OURS)
    }
    for frame_name, path in frames.items():
        frame = read_frame(path)
        with concerning(path):  # a mask is truth here, so no method is given it
            results = {method: session.estimate(frame, name=frame_name) for method, session in sessions.items()}
        if (scope := results[OURS].scope) is None:
            log.warning("Left out %s: %s.", path, results[OURS].reason)
            continue
        judge.score(frame_name, frame, scope, blind | {method: x.outcome for method, x in results.items()})
        if not outcome.overlays and results[OURS].status == "ok":
            for method in (x for x in results if results[x].status == "ok"):
                outcome.add_overlay(f"{method}, frame {frame_name}", results[method].overlay())
    return outcome


class _Judge:
    """Holds one patient's truths, and fills in the outcome."""

    def __init__(self, folder: Path, plans: Mapping[str, Plan], scan: Scan | None, outcome: Outcome) -> None:
        self.label, self.plans, self.scan, self.outcome = folder.name, plans, scan, outcome
        self.masks = {name: mask for name, (_, mask) in examples_in(folder).items()}
        self.used = used_in_theatre(folder, scan)
        self.dye = Dye.read(found[0]) if (found := cohorts.named(folder, "dye")) else None
        self.viewers = {method: _viewer(self.label, plan, lobes_only=True) for method, plan in plans.items()}

    def score(self, name: str, frame: Array, scope: Scope, results: Mapping[str, Estimate | Refusal]) -> None:
        mask = read_mask(self.masks[name], frame) if name in self.masks else None
        scores = self.outcome.scores[name] = {USED: self.used[name]} if name in self.used else {}
        for method, result in results.items():
            plan = self.plans[method]
            scores[method] = _score(plan, result, self.scan)
            if isinstance(result, Refusal):
                continue
            outline = None if mask is None else outline_px(self.viewers[method].mask(frame, scope, result), mask)
            miss = self.dye.miss_mm(name, scope, plan.collapse, result) if self.dye else None
            scores[method] = replace(scores[method], outline_px=outline, dye_mm=miss)


def _scope_in(folder: Path) -> Scope:
    if not (found := cohorts.named(folder, "scope")):
        raise InputError(f"{folder}: has frames and no scope.yaml. Put the scope's calibration beside them.")
    return read_scope(found[0])


def _trained(
    plan: Plan, optics: Scope, view: View, examples: ExampleFiles, settings: Settings, method: str
) -> Estimator:
    settings = replace(settings, method="paper" if method == PAPER else Settings.method)
    return trained(plan, optics, [view], examples, settings, silent)[0]


def _viewer(label: str, plan: Plan, lobes_only: bool = False) -> Viewer:
    meshes = {name: mesh for name, mesh in plan.meshes.items() if name in LOBE_LABELS or not lobes_only}
    structures = DeformableMeshes(meshes, plan.collapse).structures
    return Viewer(label, plan.lung.side, plan.collapse, structures, plan.nodule_centres, {}, {})


def _score(plan: Plan, result: Estimate | Refusal, scan: Scan | None) -> Score:
    if isinstance(result, Refusal):
        return Score(result.reason)
    if scan is None:
        return Score()
    nodules = scan.nodule_scores(plan.nodule_centres, plan.collapse, result)
    return Score(nodules=nodules, surface_mm=scan.surface_mm(plan.collapse, result))

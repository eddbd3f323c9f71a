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
from LungReconLib.api.graphics import Style
from LungReconLib.api.planning import Plan, plan_of
from LungReconLib.api.registration import PairFiles, collapsed_lung
from LungReconLib.api.result import Result
from LungReconLib.api.session import Session
from LungReconLib.api.training import MAX_EXAMPLES, ExampleFiles, trained
from LungReconLib.api.viewer import Viewer
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError, concerning
from LungReconLib.core.estimate import Estimate, Refusal
from LungReconLib.core.geometry import Array
from LungReconLib.core.progress import Progress, counted, even_share, silent
from LungReconLib.core.settings import MARGIN_MM, Settings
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
from LungReconLib.evaluation.truth import Dye, Operation, Scan, Score, outline_px, used_in_theatre
from LungReconLib.registration.pairs import Pair
from LungReconLib.scope.calibration import read_scope, read_view
from LungReconLib.scope.footage import Footage
from LungReconLib.scope.pictures import examples_in, read_mask
from LungReconLib.scope.stereo import stereo_layout
from LungReconLib.scope.video import frame_name
from LungReconLib.storage.model import layouts_digest
from LungReconLib.storage.outputs import writing

log = logging.getLogger(__name__)
_RECORDINGS, _VIDEO_FRAMES = ("frames", "video"), 12


@dataclass(frozen=True)
class Study:
    cohort: Path
    side: str
    roles: Mapping[str, str] = field(default_factory=dict)
    settings: Settings = field(default_factory=Settings)
    patients: Sequence[str] = ()  # to be estimated; all without any


def evaluate(study: Study, output: Path, progress: Progress = silent) -> list[list[str]]:
    """Writes the report and its table. Returns the report's summary."""
    files = cohorts.pairs_in(study.cohort, any_needed=False)
    if unknown := [name for name in study.patients if name not in files]:
        raise InputError(f"{study.cohort}: has no patient {unknown[0]!r}. Check --patient.")
    with writing(report_files(output)) as written:
        return write_report(_findings(study, files, progress), *written)


def _findings(study: Study, files: Mapping[str, PairFiles | str], progress: Progress) -> Findings:
    scanned = {name: x for name, x in files.items() if cohorts.scans_named(study.cohort / name, "cbct")}
    pairs: dict[str, Pair | str] = {}
    samples: cohorts.Samples = {}
    if len(scanned) >= cohorts.PAIRS[0]:
        pairs, samples = cohorts.registered_cohort(scanned, study.side, study.roles, progress)
    else:  # too few for a model, but a scan is still that patient's truth
        pairs = {name: cohorts.usable_pair(x, study.side, study.roles) for name, x in scanned.items()}
    examples = {name: examples_in(study.cohort / name).values() for name in files}
    findings, names = Findings(study.side, study.settings), list(study.patients or files)
    for name in counted(names, len(names), "Evaluating patients", progress):
        others = [pair for other, pairs_of_files in examples.items() if other != name for pair in pairs_of_files]
        try:
            findings.outcomes[name] = _outcome(
                study, name, files[name], pairs.get(name), samples, others[:MAX_EXAMPLES]
            )
        except InputError as error:
            findings.left_out[name] = str(error)
            log.warning("Did not evaluate %s: %s", name, error)
    if not findings.outcomes:
        raise InputError(f"{study.cohort}: no patient could be evaluated. {next(iter(findings.left_out.values()))}")
    return findings


def _outcome(
    study: Study,
    name: str,
    files: PairFiles | str,
    pair: Pair | str | None,
    samples: cohorts.Samples,
    examples: ExampleFiles,
) -> Outcome:
    folder, cts = study.cohort / name, cohorts.scans_named(study.cohort / name, "ct")
    recorded = any(cohorts.named(folder, stem) for stem in _RECORDINGS)
    if len(cts) != 1 or not (recorded or isinstance(pair, Pair)):
        raise InputError(
            pair if isinstance(pair, str) else f"{folder}: needs one ct.*, and frames/, video.* or cbct.*."
        )
    models, lung, scan = cohorts.models_from(samples, without=name), read_lung(cts, study.side, study.roles)[0], None
    with concerning(cts[0]):
        plans = dict.fromkeys((NO_COLLAPSE, MEAN, OURS), plan_of(lung, models or None, None, Settings.method))
        plans |= {PAPER: plan_of(lung, models, None, "paper")} if models and (folder / "frames").is_dir() else {}
    if isinstance(files, PairFiles) and isinstance(pair, Pair):
        to_ct = read_transform(files.transform) if files.transform else None
        collapsed = collapsed_lung(lung, read_segmentation([files.cbct], study.roles), to_ct)
        scan = Scan(plans[OURS].nodule_centres, collapsed, pair)
    views = [read_view(x) for x in cohorts.named(folder, "view")[:1]]
    outcome = Outcome(layouts_digest(models) if models else "", list(lung.nodules), scan.sources if scan else {})
    if not recorded:
        outcome.scores[""] = {method: _score(plans[method], x, scan) for method, x in _blind(np.eye(4)).items()}
        return outcome
    optics, sessions = _scope_in(folder), {}
    for method in (x for x in (PAPER, OURS) if x in plans):
        settings = replace(study.settings, method="paper" if method == PAPER else Settings.method)
        own = views or [plans[method].proposed_view()] * (method == PAPER)
        estimator = trained(plans[method], optics, own, examples, settings, silent)[0]
        sessions[method] = Session(estimator, _viewer(name, plans[method]), optics)
    judge = _Judge(folder, plans, scan, outcome, views[0].world_to_camera() if views else None)
    for stem in (x for x in _RECORDINGS if cohorts.named(folder, x)):
        judge.score_all(_footage(folder, stem, sessions[OURS]), sessions)
    return outcome


def _footage(folder: Path, stem: str, session: Session) -> Footage:
    """With a stereo calibration, the right eye lies beside the left or shares its pictures."""
    left, right = (next(iter(cohorts.named(folder, x)), None) for x in (stem, f"{stem}-right"))
    assert left
    if right or not (isinstance(session.optics, Scope) and session.optics.right):
        return session.footage(left, right)
    plain = Footage(left)
    return session.footage(left, None, stereo_layout(plain.frame(plain.names[len(plain.names) // 2])))


def _blind(pose: Array) -> dict[str, Estimate]:
    return {NO_COLLAPSE: Estimate(np.zeros(1), pose), MEAN: Estimate(np.ones(1), pose)}


class _Judge:
    """Holds one patient's truths, and fills in the outcome. A mask is truth here, so no method is given it."""

    def __init__(
        self, folder: Path, plans: Mapping[str, Plan], scan: Scan | None, outcome: Outcome, planned: Array | None
    ) -> None:
        self.plans, self.scan, self.outcome, self.planned = plans, scan, outcome, planned
        self.masks = {name: mask for name, (_, mask) in examples_in(folder).items()}
        self.used = used_in_theatre(folder, scan)
        self.dye = Dye.read(found[0]) if (found := cohorts.named(folder, "dye")) else None
        self.operation = Operation.read(found[0]) if (found := cohorts.named(folder, "findings")) else Operation()
        self.viewers = {method: _viewer(folder.name, plan) for method, plan in plans.items()}

    def score_all(self, footage: Footage, sessions: Mapping[str, Session]) -> None:
        """Of a video, the frames that have a truth of their own or, without any, a few."""
        if footage.video:
            self.dye = self.dye and replace(self.dye, pixels={_padded(x): y for x, y in self.dye.pixels.items()})
            self.operation = replace(self.operation, frame=self.operation.frame and _padded(self.operation.frame))
        marked = {*(self.dye.pixels if self.dye else ()), self.operation.frame} & set(footage.names)
        wanted = (marked or even_share(footage.names, _VIDEO_FRAMES)) if footage.video else footage.names
        for ours in sessions[OURS].video(footage, pictures=not footage.video):
            if ours.name not in wanted:
                continue
            ours = replace(ours, frame=footage.frame(ours.name)) if footage.video else ours
            results = {OURS: ours}
            if PAPER in sessions and ours.frame is not None and not footage.video:
                results[PAPER] = sessions[PAPER].estimate(ours.frame, name=ours.name)
            self._score(ours, results)

    def _score(self, ours: Result, results: Mapping[str, Result]) -> None:
        name, frame, scope = ours.name, ours.frame, ours.scope
        pose = ours.world_to_camera if self.planned is None else self.planned
        outcomes = {method: x.outcome for method, x in results.items()} | ({} if pose is None else _blind(pose))
        scores = self.outcome.scores[name] = {USED: self.used[name]} if name in self.used else {}
        for method, outcome in outcomes.items():
            score = _score(self.plans[method], outcome, self.scan)
            if isinstance(outcome, Estimate) and frame is not None and scope:
                if name in self.masks:
                    drawn = self.viewers[method].mask(frame, scope, outcome)
                    score = replace(score, outline_px=outline_px(drawn, read_mask(self.masks[name], frame)))
                score = (
                    self.dye.scored(score, name, scope, self.plans[method].deformable, outcome) if self.dye else score
                )
            scores[method] = self.operation.scored(score, ours) if method == OURS else score
        if not self.outcome.overlays and ours.status == "ok":
            for method in (x for x in results if results[x].status == "ok"):
                self.outcome.add_overlay(f"{method}, frame {name}", results[method].overlay())


def _padded(name: str) -> str:
    return frame_name(int(name)) if name.isdecimal() else name


def _scope_in(folder: Path) -> Scope:
    if not (found := cohorts.named(folder, "scope")):
        raise InputError(f"{folder}: has a recording and no scope.yaml. Put the scope's calibration beside it.")
    return read_scope(found[0])


def _viewer(label: str, plan: Plan) -> Viewer:
    style = Style(dict.fromkeys(plan.nodule_centres, MARGIN_MM))
    return Viewer(label, plan.lung.side, plan.deformable, plan.further, plan.nodule_centres, {}, style)


def _score(plan: Plan, result: Estimate | Refusal, scan: Scan | None) -> Score:
    if isinstance(result, Refusal):
        return Score(result.reason)
    if scan is None or result.handling:  # the scan is of the untouched lung
        return Score()
    nodules = scan.nodule_scores(plan.nodule_centres, plan.collapse, result)
    return Score(nodules=nodules, surface_mm=scan.surface_mm(plan.collapse, result))

"""What each ingredient of the default method gains: ingredients.py WORK [NAME...], after thorax-bench's run.py WORK.

Each is taken out of the trained patients in turn. Frames that are unlike the planned view are answered here too, so
that all rows score the same ones.
"""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from common import BENCH, truth_of

from LungReconLib.api.patient import load_patient
from LungReconLib.api.planning import LungFiles, plan_for
from LungReconLib.core.estimate import Estimate
from LungReconLib.deformation import prior
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation import estimator as fitted
from LungReconLib.estimation import fit as fitting
from LungReconLib.estimation import rejection, search
from LungReconLib.estimation.evidence import Edges
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.scope.pictures import read_frame

sys.dont_write_bytecode = True
sys.path.insert(0, str(BENCH))
import score  # noqa: E402


def patched(module, **values):
    def apply(estimator, stack, files):
        stack.enter_context(patch.multiple(module, **values))
        return estimator

    return apply


def configured(**values):
    return lambda x, stack, files: replace(x, config=replace(x.config, fit=replace(x.config.fit, **values)))


def guess_alone(self, observed, *_):
    mean = sum(np.exp(proposal.log_chance) * proposal.unknowns for proposal in observed.proposals.ranked)
    return Estimate(np.append(1, mean[6:]), self.ports[0].poses(mean[None, :6])[0])


def from_the_plan(fit, proposals, ports):
    return search.search(fit, [proposal._replace(unknowns=0 * proposal.unknowns) for proposal in proposals], ports)


def no_fissures(estimator, stack, files):
    """The guess still sees them."""

    def fit(thorax, evidence, *rest):
        outline = Edges(*(values[evidence.edges.on_outline] for values in vars(evidence.edges).values()))
        return fitting.Fit(thorax, replace(evidence, edges=outline), *rest)

    stack.enter_context(patch.object(fitted, "Fit", fit))
    return configured(unseen_fissure=0.0)(estimator, stack, files)


def other_prior(**values):
    """The proposals are carried over to the other components."""

    def apply(estimator, stack, files):
        with patch.multiple(prior, **values):
            collapse = plan_for(files).collapse
        old, new = (x.modes[1:].reshape(len(x.modes) - 1, -1) for x in (estimator.collapse, collapse))
        carry = np.linalg.solve(new @ new.T + 100 * np.eye(len(new)), new @ old[:16].T)

        def carried(fit, proposals, ports):
            moved = [x._replace(unknowns=np.append(x.unknowns[:6], carry @ x.unknowns[6:])) for x in proposals]
            return search.search(fit, moved, ports)

        stack.enter_context(patch.object(fitted, "search", carried))
        return replace(estimator, collapse=collapse, thorax=Thorax.of(collapse, estimator.thorax.chest))

    return apply


WITHOUT = {
    "nothing": lambda estimator, stack, files: estimator,
    "the fit": patched(fitted.FitEstimator, fitted=guess_alone),
    "the pose network": patched(fitted, search=from_the_plan),
    "depth": configured(lung_area_sr=1e3, wall_area_sr=1e3),
    "the wall's depth": configured(wall_area_sr=1e3),
    "fissures": no_fissures,
    "restarts": configured(restarts=0),
    "the chest": configured(rib_stiffness_per_mm=0.0),
    "fine-tuning": lambda estimator, stack, files: replace(estimator, predictor=shipped_predictor()),
    "the mirror image": lambda x, stack, files: replace(x, predictor=replace(x.predictor, mirroring=False)),
    "mechanics": other_prior(_MECHANICS_WEIGHT=0.0, _COHORT_WEIGHT=1.0),
    "smooth fields": other_prior(_WHOLE_LUNG=(0.0, 100, 10), _EACH_LOBE=((0.0, 60, 10),)),
}


def errors(case, work, tier, apply):
    truth, patient = truth_of(case.name), load_patient(work / f"{case.name}-{'narrow' if tier == 'paper' else 'wide'}")
    files = LungFiles([case / "ct.seg.nrrd"], truth["side"], work / f"model-{truth['side']}")
    with ExitStack() as stack:
        stack.enter_context(patch.object(rejection, "fit_fault", lambda *_: None))
        estimator = apply(patient.estimator, stack, files)
        estimator = replace(estimator, calibration=replace(estimator.calibration, most_ood_score=np.inf))
        viewer = replace(patient, estimator=estimator).session(case / "points.mrk.json").viewer
        frames = [
            viewer.record(path.stem, estimator.estimate(read_frame(path), None, patient.optics))
            for path in sorted((case / tier / "frames").iterdir())
        ]
    return score.errors(truth, tier, {"frames": frames})


def main():
    for name in sys.argv[2:] or WITHOUT:
        for tier in ("paper", "theatre"):
            cases = sorted((BENCH / "cases").iterdir())
            figures = score.summary([errors(x, Path(sys.argv[1]) / "default", tier, WITHOUT[name]) for x in cases])
            shown = (f"{key}={figures[key]}" for key in ("target_mm", "covered", "wrong", "answered"))
            print(f"without {name:20} {tier:8}", *shown, flush=True)


if __name__ == "__main__":
    main()

"""The steps that get a process of their own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from LungReconLib.core.camera import Optics, View
from LungReconLib.core.geometry import Array
from LungReconLib.core.messages import LungSource, Readiness, Report, ScanPair, Trained
from LungReconLib.core.settings import Settings
from LungReconLib.worker.server import progress


def sample(folder: Path) -> dict[str, Array]:
    from LungReconLib.simulation.phantom_files import write_sample

    return write_sample(folder, progress)


def build_model(cohort: Path | Mapping[str, ScanPair], side: str, output: Path) -> Report:
    from LungReconLib.anatomy.transforms import identity_beside
    from LungReconLib.api import cohorts
    from LungReconLib.api.registration import PairFiles

    if isinstance(cohort, Path):
        return cohorts.build_model(cohorts.pairs_in(cohort), side, {}, output, progress)
    same = identity_beside(output)
    pairs = {name: PairFiles(x.ct, x.cbct, same if x.aligned else None) for name, x in cohort.items()}
    return cohorts.build_model(pairs, side, {}, output, progress)


def evaluate(cohort: Path, side: str, settings: Settings, output: Path) -> list[list[str]]:
    from LungReconLib.evaluation import study

    return study.evaluate(study.Study(cohort, side, settings=settings), output, progress)


def train(
    lung: LungSource,
    optics: Optics,
    views: Sequence[View],
    examples: Path | None,
    label: str,
    settings: Settings,
    output: Path,
) -> Trained:
    from LungReconLib.api import training
    from LungReconLib.worker.lung import files_of, summary_of

    case = training.Case(files_of(lung), optics, views, examples, label)
    return summary_of(training.train(case, settings, output, progress))


def check(patient: Path, weights: Path | None) -> Readiness:
    from LungReconLib.api import readiness

    findings = readiness.check(patient, weights, progress)
    return Readiness(ready=all(x.works for x in findings), findings=list(map(str, findings)))

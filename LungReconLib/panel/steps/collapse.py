"""Step 2: the collapse model, and the patient's own cone-beam CT."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask, ask_apart
from LungReconLib.core.files import PathLike, unused_name
from LungReconLib.core.messages import ModelSummary, Report, ScanPair
from LungReconLib.core.settings import Settings
from LungReconLib.panel import desktop
from LungReconLib.panel.selection import forget_model
from LungReconLib.panel.session import Session
from LungReconLib.panel.status import key_of
from LungReconLib.panel.steps.base import Source, check_side, is_path, ready, require, save
from LungReconLib.panel.steps.patient import nodes_of
from LungReconLib.scene import charts
from LungReconLib.scene.layouts import show_charts
from LungReconLib.scene.segmentations import Inputs, segments_of

MOST_COLLAPSE = 1.4  # times the mean
BUILDING = {"Registering pairs": 5, "Meshing (lobes)": 2.5, "Meshing (paper)": 1.5, "Meshing (lung)": 1}


def sample_folder() -> Path:
    return desktop.cache_folder() / "LungReconSample"


def open_model(session: Session, path: PathLike) -> Work[ModelSummary]:
    require(session.status.why_no_worker())
    return (yield from _use_model(session, Path(path), Path(path).name, None, False))


def _use_model(session: Session, path: Path, name: str, report: Report | None, sample: bool) -> Work[ModelSummary]:
    store, about = session.store, (yield from ask(remote.files.describe_model, path))
    store.keep_file("model", "LungRecon collapse model", path)
    store.state.model, store.state.coefficients = {"name": name, "sample": sample, **about}, [1.0]
    charts.show_model(store, about["variance"], report)
    show_charts(store.scene, store.get("variance chart"), store.get("fit table"))
    session.changed()
    yield from session.derived.everything()
    return about


def _side_for_cohort(session: Session, side: str | None) -> Work[str]:
    check_side(side)
    yield from ready(session)
    require(None if side else session.status.why_not_build())
    return side or session.status.side


def build_model(session: Session, cohort: PathLike | Sequence[Sequence[Any]], side: str | None = None) -> Work[Report]:
    """From a folder, or from rows of a CT's node, its cone-beam CT's, and whether that is aligned."""
    side = yield from _side_for_cohort(session, side)
    folder, pairs = session.derived.new_folder(), dict[str, ScanPair]()
    source = Path(cohort) if is_path(cohort) else None
    for n, (ct, cbct, *aligned) in enumerate(cohort if isinstance(cohort, Sequence) and not source else ()):
        pair = ScanPair(folder / f"ct-{n}", folder / f"cbct-{n}", bool(*aligned or [cbct.GetParentTransformNode()]))
        for node, path in ((ct, pair.ct), (cbct, pair.cbct)):
            yield from Inputs(segments_of([node])).export(path)
        pairs[unused_name(ct.GetName(), pairs)] = pair
    report = yield from ask_apart(None, remote.long_jobs.build_model, source or pairs, side, folder / "model")
    if source:
        session.store.state.cohort = str(source)
    name = source.name if source else "pairs in the scene"
    yield from _use_model(session, folder / "model", name, report, source == sample_folder() / "cohort")
    shutil.rmtree(folder)
    return report


def save_model(session: Session, path: PathLike, overwrite: bool = False) -> None:
    content = session.store.file_content("model")
    require(None if content else "There is no model yet.")
    save(Path(path), content, overwrite)


def use_no_model(session: Session) -> None:
    """The collapse is then simulated from this lung's mechanics."""
    forget_model(session.store)
    session.changed()
    session.keep_up()


def set_cone_beam(session: Session, segmentation: Source, aligned: bool | None = None) -> Work[None]:
    """The scene keeps a copy, so later edits of the segmentation count once it is chosen again."""
    yield from ready(session)
    store, status = session.store, session.status
    require(status.why_no_lung())
    require(
        "That is the patient's CT. Choose the cone-beam CT." if segmentation in store.nodes("segmentation") else None
    )
    scan, folder = (yield from nodes_of(session, [segmentation])), session.derived.new_folder() / "segments"
    yield from Inputs(segments_of(scan)).export(folder)
    packed = yield from ask(remote.files.pack, folder)
    aligned = bool(scan[0].GetParentTransformNode()) if aligned is None else aligned
    lung = yield from session.derived.lung()
    key = key_of(str(packed))
    file = packed.replace(session.workspace() / f"cone beam-{key}.zip")
    shutil.rmtree(folder.parent)
    model = session.derived.model_file()
    yield from ask(remote.lung.try_plan, replace(lung, model=model, cone_beam=file, aligned=aligned, opened=None))
    store.keep_file("cone beam", "LungRecon cone-beam CT", file)  # only now that it has not been refused
    store.state.cone_beam = {"name": scan[0].GetName(), "aligned": aligned, "key": key}
    session.changed()
    yield from session.derived.everything()


def use_no_cone_beam(session: Session) -> None:
    session.store.discard("cone beam")
    session.store.state.cone_beam = {}
    session.changed()
    session.keep_up()


def evaluate(
    session: Session, cohort: PathLike, report: PathLike, side: str | None = None, pictures: int = Settings.pictures
) -> Work[list[list[str]]]:
    settings = Settings(camera_range=session.store.state.camera_range, pictures=pictures)
    side = yield from _side_for_cohort(session, side)
    return (yield from ask_apart(None, remote.long_jobs.evaluate, Path(cohort), side, settings, Path(report)))


def set_collapse(session: Session, amount: float, components: Sequence[float] = ()) -> float:
    """In multiples of the mean collapse, and standard deviations. Returns the share of the volume that is left."""
    require(session.status.why_no_plan())
    within = 0 <= amount <= MOST_COLLAPSE and all(abs(weight) <= 3 for weight in components)
    require(None if within else f"The collapse must be from 0 to {MOST_COLLAPSE}, and components from -3 to 3.")
    coefficients = [float(amount), *map(float, components)][: session.display.models.mode_count]
    session.store.state.coefficients, session.store.state.showing = coefficients, "plan"
    session.changed()
    return session.display.remaining_volume

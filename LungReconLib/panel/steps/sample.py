"""The phantom that Load sample brings."""

from typing import Any

from LungReconLib.client import remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask_apart
from LungReconLib.panel import desktop
from LungReconLib.panel.selection import lend_to_sample, note_samples_settings
from LungReconLib.panel.session import Session
from LungReconLib.panel.steps.base import require
from LungReconLib.panel.steps.collapse import sample_folder
from LungReconLib.panel.steps.frame import choose_frame, load_frame
from LungReconLib.panel.steps.patient import set_patient
from LungReconLib.panel.steps.view import open_view, set_scope


def load_sample(session: Session) -> Work[dict[str, Any]]:
    require(session.status.why_no_worker())
    folder = sample_folder()
    truth = yield from ask_apart(None, remote.long_jobs.sample, folder)
    case, state = folder / "case", session.store.state
    desktop.load_volume(case / "scan.nrrd").SetName("Phantom CT")
    yield None
    segmentation = desktop.load_segmentation(case / "ct.seg.nrrd")
    segmentation.SetName("Phantom")
    yield from set_patient(session, segmentation, None, "Phantom")
    lend_to_sample(session.store)
    state.cohort = state.examples = str(folder / "cohort")
    state.camera_range, state.eyes = "narrow", ""
    frames = []
    for name in truth:
        frames.append((yield from load_frame(session, case / "frames" / f"{name}.jpg")))
    choose_frame(session, frames[0])
    yield from set_scope(session, case / "scope.yaml")
    note_samples_settings(session.store)
    yield from open_view(session, case / "view.json")
    state.sample["survey"] = str(survey := case / "survey.mp4")
    return {"cohort": folder / "cohort", "survey": survey, "frames": frames, "true_tumor": list(truth.values())}

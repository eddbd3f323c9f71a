"""The step `estimate`: from frames to estimates.json, overlays and a scene."""

from pathlib import Path
from typing import Any

from LungReconLib.api.results_folder import Outputs, write_results
from LungReconLib.api.session import Session
from LungReconLib.core.progress import Progress


def estimate(session: Session, source: Path, outputs: Outputs, progress: Progress, **options: Any) -> tuple[int, int]:
    """The options are those of `Session.video`. Returns how many frames were answered, and how many there are."""
    footage = session.footage(source, options.pop("right", None), options.pop("stereo", None))
    results = session.video(footage, pictures=outputs.overlays or bool(outputs.write_scene), **options)
    return write_results(results, footage, session, outputs, progress), len(footage.names)

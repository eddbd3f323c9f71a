"""The steps that a worker answers by name. Each imports what it needs, so that the quick ones start quickly."""

from typing import Any

from LungReconLib.core.errors import InputError
from LungReconLib.worker.lung import Content
from LungReconLib.worker.outlines import OutlineSteps
from LungReconLib.worker.videos import VideoSteps


class Steps(VideoSteps, OutlineSteps):
    def run(self, step: str, arguments: Content) -> Any:
        if step.startswith("_") or step == "run" or not hasattr(Steps, step):
            raise InputError(f"the worker has no step {step!r}. Restart Slicer after updating LungRecon.")
        return getattr(self, step)(**arguments)

"""The worker's steps for outlining."""

import importlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.core.roles import Click
from LungReconLib.worker.lung import Content, LungSteps
from LungReconLib.worker.sessions import pairs_in

if TYPE_CHECKING:
    from LungReconLib.networks.pretrained import Pretrained
    from LungReconLib.perception.clicks import Clicker
    from LungReconLib.perception.linear_probe import Outliner

_MOST_OUTLINED, _KEPT_SIZE = 8, 640


class OutlineSteps(LungSteps):
    def find_models(self, weights: Path | None, download: bool) -> None:
        from LungReconLib.networks import pretrained

        importlib.invalidate_caches()  # its package may have been installed a moment ago
        if download:
            pretrained.download(weights)
        _networks(weights)

    def prepare_clicks(self, frame: Path, weights: Path | None) -> None:
        _clicker(frame, weights)

    def click(self, frame: Path, clicks: Sequence[Sequence[Any]], weights: Path | None) -> Content:
        """Without clicks, the automatic outline."""
        from LungReconLib.networks.prediction import shipped_predictor
        from LungReconLib.perception.automatic import automatic_outline
        from LungReconLib.perception.cropped import Cropped

        if clicks:
            return {"mask": _clicker(frame, weights).mask([Click(*click) for click in clicks]), "doubtful": False}
        found = automatic_outline(Cropped(np.load(frame)), shipped_predictor())
        return {"mask": found.mask, "doubtful": found.doubtful}

    def outline(self, frame: Path, outlined: Path | None, examples: Path | None, weights: Path | None) -> Content:
        found = _outliner(outlined, examples, weights).outline(_clicker(frame, weights).parsed)
        return {"mask": found.mask, "doubtful": found.doubtful}

    def remember(self, outlined: Path | None, frame: Array, mask: Path | Array, output: Path) -> int:
        """A frame's new mask replaces its old one. Returns how many frames there are."""
        import cv2

        from LungReconLib.api.arguments import as_mask
        from LungReconLib.scope.field import shrunk

        small = shrunk(frame, _KEPT_SIZE)
        labels = cv2.resize(as_mask(mask, frame), small.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        pairs = [*(x for x in pairs_in(outlined) if not np.array_equal(x[0], small)), (small, labels)][-_MOST_OUTLINED:]
        with output.open("wb") as file:
            np.savez(file, *map(np.dstack, pairs))
        return len(pairs)

    def keep_outline(self, frame: Array, mask: Array, folder: Path) -> Path:
        from LungReconLib.storage.examples import keep_example

        return keep_example(folder, frame, mask)

    def check(self, patient: Path | None, weights: Path | None) -> Content:
        from LungReconLib.api.readiness import check

        findings = check(patient, weights, self.progress)
        return {"ready": all(x.works for x in findings), "findings": list(map(str, findings))}


@lru_cache(1)
def _networks(weights: Path | None) -> "Pretrained":
    from LungReconLib.networks.pretrained import Pretrained

    return Pretrained(weights)


@lru_cache(1)
def _clicker(frame: Path, weights: Path | None) -> "Clicker":
    from LungReconLib.networks.prediction import shipped_predictor
    from LungReconLib.perception.clicks import Clicker
    from LungReconLib.perception.segments import Parsed

    return Clicker(Parsed(np.load(frame), _networks(weights)), shipped_predictor())


@lru_cache(1)
def _outliner(outlined: Path | None, examples: Path | None, weights: Path | None) -> "Outliner":
    from LungReconLib.api.outlining import outliner_from

    return outliner_from(pairs_in(outlined), examples, _networks(weights))

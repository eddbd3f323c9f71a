"""The `theatre` frames, more like a first day's: python Testing/benchmarks/real_conditions.py WORK [ROW]...

WORK is where run.py has left the trained patients.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from common import BENCH, SHARED, truth_of

from LungReconLib.api.patient import load_patient
from LungReconLib.core.geometry import transformed
from LungReconLib.core.landmark import Landmark
from LungReconLib.core.roles import is_lung
from LungReconLib.estimation.fine_tuning import fine_tuned
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.lens import ray_through
from LungReconLib.scope.optics import scope_for
from LungReconLib.scope.pictures import pictures_in, read_frame, read_mask

sys.path.append(str(BENCH))
import score

ROWS = ("true masks", "rough masks", "landmarks", "field of view", "odd look", "odd look, one mask", "odd look, masks")


def roughened(mask, rng):
    """Borders 5 px off on average, a corner of the lung missed, and lobes not told apart."""
    height, width = mask.shape
    shift = cv2.resize(rng.normal(0, 1, (7, 12, 2)), (width, height), interpolation=cv2.INTER_CUBIC)
    pixels = np.dstack(np.indices(mask.shape)[::-1]) + 5 * shift / np.abs(shift).mean()
    plain = np.where(is_lung(mask), 4, mask % 255).astype(np.uint8)
    rough = cv2.remap(plain, pixels.astype(np.float32), None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    edge = np.argwhere((rough == 4) & (cv2.dilate((mask == 0).view(np.uint8), None) > 0))
    if len(edge):
        corner = edge[(edge @ rng.normal(0, 1, 2)).argmax()]
        rough[(cv2.circle(np.zeros_like(mask), corner[::-1].tolist(), 45, 1, -1) > 0) & (rough == 4)] = 0
    return np.where(mask == 255, mask, rough)


def odd_look(frame, mask, rng):
    """The frame's shading, under the blotches of one real liver frame on the lung and of another on the wall."""
    shading, result = cv2.GaussianBlur(frame.mean(axis=2), (0, 0), 2)[..., None], frame.astype(float)
    for region, name in ((is_lung(mask), "opB_b0"), (mask == 0, "opB_a2")):
        patch = read_frame(SHARED / f"real-files/liver-frames/{name}.png")[30:310, 130:470]
        y, x = rng.integers(280, size=2)
        tiled = np.pad(patch, ((0, 900), (0, 1300), (0, 0)), "symmetric")[y : y + len(mask), x : x + mask.shape[1]]
        result[region] = (shading * (tiled / patch.mean()) ** 0.7)[region]
    return result.clip(0, 255).astype(np.uint8)


def landmarks_in(truth, name, scope, mask, rng):
    """Two points of the pleura in view, clicked about 1 mm and 3 px off."""
    shot = truth["frames"]["theatre"][name]
    seen = transformed(np.array(shot["world_to_camera"]), np.array(truth["collapsed"]) + shot["pulse"])
    chosen = np.flatnonzero(score.in_view(seen, truth) & [x.startswith("pleura") for x in truth["names"]])
    chosen = chosen[np.argsort(seen[chosen, 2])][:2]
    pixels = (
        cv2.projectPoints(seen[n], np.zeros(3), np.zeros(3), scope.matrix, scope.distortion)[0].ravel() for n in chosen
    )
    return [
        Landmark(
            str(n), truth["ct"][n] + rng.normal(0, 0.6, 3), (x + rng.normal(0, 2, 2)).clip(0, mask.shape[::-1]) * 0.999
        )
        for n, x in zip(chosen, pixels)
    ]


def errors(case, row, work):
    truth, patient, rng = truth_of(case.name), load_patient(work / f"{case.name}-wide"), np.random.default_rng(0)
    viewer, estimator = patient.session(case / "points.mrk.json").viewer, patient.estimator
    scope, records = patient.optics, []
    radius = min(truth["field_radius"], np.hypot(scope.width, scope.height) / 2)
    degrees = 2 * np.degrees(np.arctan(ray_through(scope, scope.matrix[:2, 2] + [radius, 0])[0]))
    for name, path in pictures_in(case / "theatre/frames").items():
        frame = read_frame(path)
        mask = read_mask(case / f"theatre/masks/{name}.png", frame)
        frame = odd_look(frame, mask, rng) if row.startswith("odd") else frame
        if row.startswith("odd look,") and not records:
            estimator = fine_tuned(estimator, [example_on_canvas(frame, mask)])
        marks = landmarks_in(truth, name, scope, mask, rng) if row == "landmarks" else []
        given = roughened(mask, rng) if row == "rough masks" else mask if row.endswith("masks") else None
        lens = scope_for(frame, degrees if row == "field of view" else scope)
        records.append(viewer.record(name, estimator.estimate(frame, given, lens, marks), {}))
    return score.errors(truth, "theatre", {"frames": records})


if __name__ == "__main__":
    for row in sys.argv[2:] or ROWS:
        found = [errors(case, row, Path(sys.argv[1]) / "default") for case in sorted((BENCH / "cases").iterdir())]
        print(f"{row:20}", *(f"{key}={value}" for key, value in score.summary(found).items()), flush=True)

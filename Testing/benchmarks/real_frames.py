"""The segmentation network on real thoracoscope frames: real_frames.py PICTURES OUT [LABELS.json]

PICTURES holds the files that LABELS.json describes, as NAME.jpg or NAME.png; by default that is
../shared/real-files/thoracoscopy.json. OUT gets them as examples, for `pretrain --validation`, and a preview of each.
"""

import json
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from common import SHARED, timed
from outlining import clicks_on, dice

from LungReconLib.core.roles import is_lung
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.networks.pretrained import Pretrained
from LungReconLib.perception.automatic import automatic_outline
from LungReconLib.perception.clicks import Clicker
from LungReconLib.perception.segments import Parsed
from LungReconLib.rendering.previews import preview
from LungReconLib.scope.canvas import example_on_canvas
from LungReconLib.scope.field import clear_part
from LungReconLib.scope.pictures import read_frame, write_picture

# Three more panels of the figure that `speckled` is cut from show the chest wall alone.
WALL_PANELS = {"wall-b": (347, 6, 676, 334), "wall-c": (690, 6, 1016, 334), "wall-e": (1374, 6, 1700, 334)}


def labelled(pictures, labels):
    for name, about in json.loads(labels.read_text()).items():
        whole = read_frame(next(pictures.glob(f"{name}.*")))
        crops = {name: (about["crop_left_top_right_bottom"], about["lung_polygon_in_crop"])}
        crops |= {panel: (box, []) for panel, box in WALL_PANELS.items() if name == "speckled"}
        for title, ((left, top, right, bottom), polygon) in crops.items():
            frame = whole[top:bottom, left:right].copy()
            mask = cv2.fillPoly(np.zeros(frame.shape[:2], np.uint8), [np.array(polygon)] * bool(polygon), 4)
            yield title, frame, np.where(clear_part(frame), mask, np.uint8(255))


def main(pictures, out, labels=SHARED / "real-files/thoracoscopy.json"):
    predictor, networks = shipped_predictor(), Pretrained(None)
    for name, frame, mask in labelled(pictures, labels):
        write_picture(out / f"frames/{name}.png", frame)
        write_picture(out / f"masks/{name}.png", mask)
        parsed, lung, known = Parsed(frame, networks), is_lung(mask), mask != 255
        found = automatic_outline(parsed, predictor)
        write_picture(out / f"previews/{name}.png", preview(frame, found.segmentation, [name]))
        line = f"{is_lung(found.mask)[known].mean():.0%} is taken for lung"
        if lung.any():
            clicker = Clicker(parsed, predictor)
            masks = (clicker.mask(clicks_on({"lung": lung, "wall": mask == 0}, seed)) for seed in range(5))
            clicked = np.mean([dice(is_lung(x), lung, known) for x in masks])
            line = f"Dice {dice(is_lung(found.mask), lung, known):.3f} with no click, {clicked:.3f} with six"
        print(f"{name:30} {line}{', doubtful' * found.doubtful}")
    live, picture = replace(predictor, mirroring=False), example_on_canvas(frame, None)
    for title, x in (("live video", live), ("a still", predictor)):
        print(f"For {title}: {1000 * np.median([timed(x.predict, picture)[1] for _ in range(40)]):.1f} ms a frame")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

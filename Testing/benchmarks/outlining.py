"""Outlining and the field on real frames, beside SAM alone: python Testing/benchmarks/outlining.py [SHEET.png]

The liver stands in for a lobe. Pixels that the labels' authors ignore are not scored.
"""

import sys

import cv2
import numpy as np
from common import BENCH, SHARED, timed
from PIL import Image
from scipy import ndimage

from LungReconLib.core.roles import LOBE_LABELS, Click, is_lung
from LungReconLib.networks.prediction import shipped_predictor
from LungReconLib.networks.pretrained import GRID, Pretrained
from LungReconLib.perception.clicks import Clicker
from LungReconLib.perception.linear_probe import Moments, Outliner
from LungReconLib.perception.segments import Parsed
from LungReconLib.scope.pictures import read_frame


def liver_frames():
    """With masks in our values, and where they are known."""
    for path in sorted((SHARED / "real-files/liver-frames").glob("*_mask.png")):
        labels, name = np.array(Image.open(path)), path.name.removesuffix("_mask.png")
        mask = np.select([labels == 0, labels == 2, labels == 3, labels == 255], [255, 4, 254, 255]).astype(np.uint8)
        yield name, read_frame(path.with_name(f"{name}.png")), mask, labels != 255


def lung_frames():
    for path in sorted(BENCH.glob("cases/*/theatre/frames/00[16].*")):
        mask = np.array(Image.open(path.parents[1] / "masks" / f"{path.stem}.png"))
        yield f"{path.parts[-4]}_{path.stem}", read_frame(path), mask, mask < 256


def clicks_on(regions, seed):
    """Three in each region, at least 10 pixels from its border."""
    rng, clicks = np.random.default_rng(seed), []
    for role, region in regions.items():
        if len(inner := np.argwhere(ndimage.distance_transform_edt(region) >= 10)) >= 3:
            clicks += [Click(role, x, y) for y, x in inner[rng.choice(len(inner), 3, replace=False)]]
    return clicks


def dice(found, true, known=True):
    return 2 * (found & true & known).sum() / ((found & known).sum() + (true & known).sum())


def sam_alone(parsed, clicks):
    points = parsed.shares(np.array([click[1:] for click in clicks]))
    chances = parsed.segments(points[None], np.array([[x.role == "lung" for x in clicks]]), several=False).chances
    found = np.zeros(parsed.field.shape, bool)
    found[parsed.box] = cv2.resize(chances.reshape(GRID, GRID), parsed.picture.shape[1::-1]) > 0.5
    return found


def measure(title, frames, networks, sheet):
    rows, parsed, lobes, seconds = [], {}, [], []
    for name, frame, mask, known in frames:
        clicker, first = timed(lambda frame=frame: Clicker(Parsed(frame, networks), shipped_predictor()))
        parsed[name] = clicker.parsed, mask, known
        for seed in range(5):
            clicks = clicks_on({"lung": is_lung(mask), "wall": ~is_lung(mask) & (mask != 255)}, seed)
            clicker.mask(clicks[:-1])
            found, further = timed(clicker.mask, clicks)
            rows.append([dice(x, is_lung(mask), known) for x in (is_lung(found), sam_alone(clicker.parsed, clicks))])
            seconds.append((first, further))
        if (mask == 3).any():
            regions = {**{role: mask == x for role, x in LOBE_LABELS.items()}, "wall": mask == 0, "ignore": mask == 254}
            found = clicker.mask(clicks_on(regions, 0))
            lobes.append((found == mask)[mask != 255].mean())
        borders = cv2.morphologyEx(found, cv2.MORPH_GRADIENT, None)[..., None] > 0
        sheet.append(cv2.resize(np.where(borders, np.uint8([0, 255, 255]), frame), (384, 216), interpolation=3))
    print(f"{title}: the field's Dice {np.mean([dice(x.field, m != 255, k) for x, m, k in parsed.values()]):.3f}")
    print("  3 + 3 clicks: Dice {:.3f}; SAM alone {:.3f}".format(*np.mean(rows, axis=0)))
    print("  reading a frame {:.2f} s; a further click {:.2f} s".format(*np.median(seconds, axis=0)))
    if lobes:
        print(f"  three clicks on each lobe, the wall and instruments: {np.mean(lobes):.3f} of pixels are right")
    taught = []
    for teacher, (source, mask, _) in parsed.items():
        outliner = Outliner(Moments.of(source, mask))
        for name, (target, true, known) in parsed.items():
            if name != teacher and name.split("_")[0] == teacher.split("_")[0]:
                outline = outliner.outline(target)
                taught.append((dice(is_lung(outline.mask), is_lung(true), known), outline.doubtful))
    scores, doubtful = np.transpose(taught)
    sure = scores[doubtful == 0]
    print(f"  one outlined frame: Dice {scores.mean():.3f} over {len(scores)} pairs")
    print(f"  {len(sure)} are not doubtful: Dice {sure.mean():.3f}, the worst {sure.min():.2f}")


if __name__ == "__main__":
    networks, sheet = Pretrained(None), []
    measure("Real liver frames", liver_frames(), networks, sheet)
    measure("Simulated lung frames", lung_frames(), networks, sheet)
    if sys.argv[1:]:
        sheet += [0 * sheet[0]] * (-len(sheet) % 5)
        Image.fromarray(np.vstack([np.hstack(sheet[n : n + 5]) for n in range(0, len(sheet), 5)])).save(sys.argv[1])

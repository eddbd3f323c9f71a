"""`register` beside pycpd on thorax-bench's cohort, and beside doing nothing on real breathing pairs.

Both are timed from the files to the moved points.
"""

import tempfile
from pathlib import Path

import numpy as np
import pycpd
import SimpleITK as sitk
from common import BENCH, SHARED, timed, truth_of
from scipy import ndimage
from scipy.spatial.distance import cdist

from LungReconLib.anatomy.lung import read_lung
from LungReconLib.anatomy.markups import Points, read_points, write_points
from LungReconLib.anatomy.transforms import read_transform, write_transform
from LungReconLib.api.registration import PairFiles, register
from LungReconLib.core.geometry import transformed

LABELS = {"right": {1: 4, 2: 5, 3: 6}, "left": {1: 7, 3: 8}}  # the truth's lobe numbers, and the files' labels


def ours(files, side, roles, points):
    with tempfile.TemporaryDirectory() as folder:
        given, moved = Path(folder, "given.mrk.json"), Path(folder, "moved.mrk.json")
        write_points(given, Points([""] * len(points), points))
        register(files, side, roles, given, moved)
        return read_points(moved).positions


def surface_points(image, label, rng, count=600):
    """Voxels on the image's border are not taken for surface, which helps pycpd with cut-off scans."""
    mask = sitk.GetArrayViewFromImage(image) == label
    box = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in ndimage.find_objects(mask.view(np.uint8))[0])
    rind = np.argwhere(mask[box] & ~ndimage.binary_erosion(mask[box], border_value=1)) + [side.start for side in box]
    chosen = rng.choice(rind, count, replace=False)[:, ::-1]
    return np.array([image.TransformIndexToPhysicalPoint(index) for index in chosen.tolist()]) * [-1, -1, 1]


def by_pycpd(files, side, points, lobes):
    """Coherent point drift per lobe, on 600 points, with the best of the seven settings that we tried."""
    rng, moved = np.random.default_rng(0), points.copy()
    ct, cbct, to_ct = sitk.ReadImage(files.ct), sitk.ReadImage(files.cbct), read_transform(files.transform)
    for lobe, label in LABELS[side].items():
        source, target = surface_points(ct, label, rng), transformed(to_ct, surface_points(cbct, label, rng))
        (centre, size), (new_centre, new_size) = (
            (x.mean(axis=0), np.sqrt(x.var(axis=0).sum())) for x in (source, target)
        )
        fit = pycpd.DeformableRegistration(
            X=(target - new_centre) / new_size, Y=(source - centre) / size, alpha=200, beta=2
        )
        fit.register()
        scaled = (points[lobes == lobe] - centre) / size
        kernel = np.exp(-cdist(scaled, fit.Y, "sqeuclidean") / (2 * fit.beta**2))
        moved[lobes == lobe] = new_centre + new_size * (scaled + kernel @ fit.W)
    return moved


def cohort():
    errors, seconds = {}, {}
    for folder in sorted(BENCH.glob("cohort/*/*")):
        truth = truth_of(folder.name)
        files = PairFiles(folder / "ct.seg.nrrd", folder / "cbct.seg.nrrd", folder / "cbct_to_ct.tfm")
        side, points = truth["side"], np.array(truth["ct"])
        results = {
            "nothing": (points, 0),
            "pycpd": timed(by_pycpd, files, side, points, np.array(truth["lobe"])),
            "register": timed(ours, files, side, {}, points),
            "register, airways": timed(ours, PairFiles(files.ct, files.cbct), side, {}, points),
        }
        for method, (moved, time) in results.items():
            error = np.linalg.norm(moved - truth["collapsed"], axis=1).mean()
            errors.setdefault(method, {False: [], True: []})[truth["truncated"]].append(error)
            seconds.setdefault(method, []).append(time)
    for method, (whole, cut) in ((method, found.values()) for method, found in errors.items()):
        print(
            f"{method:18} whole {np.mean(whole):4.1f} mm (worst {max(whole):4.1f}), cut off {np.mean(cut):4.1f} mm "
            f"(worst {max(cut):4.1f}), {np.mean(seconds[method]):.2f} s a pair"
        )
    print(f"register is {sum(seconds['pycpd']) / sum(seconds['register']):.1f} times as fast as pycpd")


def breathing():
    for table in sorted(SHARED.glob("real-files/breathing-pairs/*/manual-landmarks.csv")):
        inspired, expired = np.hsplit(np.loadtxt(table, delimiter=",", skiprows=1) * ([-1, -1, 1] * 2), 2)
        scans, roles = [table.parent / f"{state}.nii.gz" for state in ("inspiration", "expiration")], {"1": "lung"}
        lungs = {side: read_lung(scans[:1], side, roles)[0].labels.points(3) for side in LABELS}
        nearest = np.argmin([cdist(inspired, lung).min(axis=1) for lung in lungs.values()], axis=0)
        moved = inspired.copy()
        with tempfile.TemporaryDirectory() as folder:
            write_transform(Path(folder, "same.tfm"), np.eye(4))  # the pairs come in one frame
            for n, side in enumerate(lungs):
                files = PairFiles(*scans, Path(folder, "same.tfm"))
                moved[nearest == n] = ours(files, side, roles, inspired[nearest == n])
        before, after = (np.linalg.norm(points - expired, axis=1).mean() for points in (inspired, moved))
        print(f"{table.parent.name}, {len(moved)} landmarks: nothing {before:.1f} mm, register {after:.1f} mm")


if __name__ == "__main__":
    breathing()
    cohort()

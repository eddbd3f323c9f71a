"""Segmentations that once gave a wrong lung without a word."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

import LungReconLib as lungrecon
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api.cohorts import registered_cohort
from LungReconLib.core.geometry import affine
from LungReconLib.core.progress import silent
from LungReconLib.simulation.phantom import Phantom


def inspected(folder, **files):
    for name, segments in files.items():
        write_segmentation(folder / f"{name}.seg.nrrd", segments)
    return lungrecon.inspect(folder, side="right")["structures"]


def test_thirds_by_height_are_one_lung(lung, tmp_path):
    whole = lung.mask()
    heights = whole.centres()[:, 2].reshape(whole.voxels.shape)
    thirds = np.digitize(heights, np.percentile(heights[whole.voxels], [33, 67]))
    parts = {
        f"right lung {x}": whole.holding(whole.voxels & (thirds == n))
        for n, x in enumerate(("lower", "middle", "upper"))
    }
    found = inspected(tmp_path, a=parts, b={"right lung": whole})
    assert list(found) == ["lung"] and found["lung"]["volume_ml"] == pytest.approx(whole.volume_ml(), rel=0.02)


@pytest.mark.parametrize("name", ["lung.nrrd", "lung.mha", "lung.nii.gz"])
def test_a_bare_array_is_refused(lung, tmp_path, name):
    voxels = lung.mask().voxels.astype(np.uint8)
    if "nii" in name:
        nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / name)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / name)
    with pytest.raises(lungrecon.InputError, match="lost its spacing"):
        lungrecon.inspect(tmp_path / name, side="right")


def test_inspect_refuses_a_scan_that_is_back_to_front_or_lacks_a_lobe(lung, tmp_path):
    lobes = {f"right {name} lobe": lung.mask(name) for name in lung.lobes}
    with pytest.raises(lungrecon.InputError, match="back to front"):
        inspected(tmp_path, a={name: x.moved(np.diag([1, -1, 1, 1])) for name, x in lobes.items()})
    del lobes["right lower lobe"]
    with pytest.raises(lungrecon.InputError, match="lower lobe is missing"):
        inspected(tmp_path, a=lobes)


@pytest.mark.parametrize("scale", [0.85, 1.15])
def test_a_lung_and_the_lobes_of_another_are_not_merged(lung, tmp_path, scale):
    centre = lung.mask().centroid()
    other = lung.mask().moved(affine(scale * np.eye(3), (1 - scale) * centre))
    with pytest.raises(lungrecon.InputError, match="not of one scan"):
        inspected(tmp_path, a=Phantom().lobe_segments(), b={"right lung": other})


def test_the_limit_on_pairs_holds_wherever_they_come_from():
    with pytest.raises(lungrecon.InputError, match="at most 1,000"):
        registered_cohort(dict.fromkeys(map(str, range(1001)), ""), "right", {}, silent)

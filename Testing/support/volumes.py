"""Small segmentations with known answers, written by SimpleITK or as plain bytes."""

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk

from LungReconLib.anatomy.volume import Volume, grid_spanning
from LungReconLib.anatomy.writing import image_of
from LungReconLib.core.geometry import affine


def ellipsoid(centre, radii, grid=None, spacing=1.5):
    centre, radii = np.array(centre, float), np.broadcast_to(radii, 3).astype(float)
    grid = grid or grid_spanning(np.array([centre - radii - 6, centre + radii + 6]), spacing)
    points = grid.centres()
    return grid.holding((np.linalg.norm((points - centre) / radii, axis=1) < 1).reshape(grid.voxels.shape))


def write_volume(path, volume, dtype=np.uint8, **header):
    image = image_of(volume.holding(volume.voxels.astype(dtype)))
    for key, value in header.items():
        image.SetMetaData(key, str(value))
    sitk.WriteImage(image, str(path), useCompression=True)
    return path


GRID = grid_spanning(np.array([[-130, -70, -90], [130, 70, 90]]), 2.0)
RIGHT, LEFT = ellipsoid([70, 5, 0], [50, 60, 80], GRID), ellipsoid([-70, 0, 0], [45, 55, 75], GRID)
NODULE = ellipsoid([80, 20, 30], 9, GRID)
RIGHT_ML, LEFT_ML = 4 / 3 * np.pi * 50 * 60 * 80 / 1000, 4 / 3 * np.pi * 45 * 55 * 75 / 1000


def assert_is_right_lung(lung):
    assert lung.side == "right"
    assert lung.mask().volume_ml() == pytest.approx(RIGHT_ML, rel=0.01)
    assert lung.mask().centroid() == pytest.approx([70, 5, 0], abs=0.6)


def write_sheared_nifti(path, centre, radii, shear, qform=True):
    """As a tilted gantry gives it. With a qform too, ITK takes that without a word, and so misplaces the voxels."""
    matrix = affine(np.array([[-2.0, 0, 0], [0, -2, 2.5 * shear], [0, 0, 2.5]]), np.array([130.0, 110, -100]))
    mask = ellipsoid(centre, radii, Volume(np.zeros((70, 110, 80), bool), matrix, np.zeros(3)))
    image = nibabel.Nifti1Image(mask.voxels.astype(np.uint8), matrix)
    image.set_qform(matrix, int(qform), update_affine=False)
    nibabel.save(image, path)
    return path

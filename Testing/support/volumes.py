"""Small segmentations with known answers, written by SimpleITK or as plain bytes."""

import numpy as np
import SimpleITK as sitk

from LungReconLib.anatomy.volume import grid_spanning
from LungReconLib.anatomy.writing import image_of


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

"""Reads, meshes, collapses and briefly trains every real lung: python Testing/benchmarks/real_lungs.py SHEET.png

The sheet shows each from its side, inflated and collapsed.
"""

import sys

import cv2
import numpy as np
import SimpleITK as sitk
from common import SHARED

from LungReconLib.api.planning import LungFiles, plan_for
from LungReconLib.api.training import trained
from LungReconLib.core.camera import View
from LungReconLib.core.errors import InputError
from LungReconLib.core.mesh import joined
from LungReconLib.core.progress import silent
from LungReconLib.core.roles import COLOURS, SIDES, lateral
from LungReconLib.core.settings import Settings
from LungReconLib.rendering.raster import rasterize
from LungReconLib.scope.lens import pinhole_for

FILES = SHARED / "real-files"
LUNA = {4: "upper", 5: "middle", 6: "lower", 7: "upper", 8: "lower", **dict.fromkeys(range(512, 521), "airways")}
SIZE, COLUMNS = 160, 6


def segmentations():
    for path in sorted(FILES.glob("lobes-luna16/*.nrrd")):
        values = np.unique(sitk.GetArrayFromImage(sitk.ReadImage(path))[::2, ::2, ::2])
        yield f"luna {path.name[33:39]}", path, {str(value): LUNA[value] for value in values if value in LUNA}
    for path in sorted(FILES.glob("structures-medrad/*")):
        yield path.name, path, {"pleuralBoundary": "lung"} if "nodule" in path.name else {}
    for path in sorted(FILES.glob("breathing-pairs/*/*.nii.gz")):
        yield f"{path.parent.name} {path.name[:3]}", path, {"1": "lung"}
    for path in sorted(FILES.glob("slicer-segmentations/*.seg.nrrd")):
        yield path.name[:16], path, {}


def picture(plan, amount):
    structures, centre = plan.deformable.structures(), plan.lung.mask().centroid()
    view = View(centre + np.array([800 * lateral(plan.lung.side), 250, 0]), centre, np.array([0, 0, 1.0]))
    mesh = joined(x.collapsed(np.array([amount])) for x in structures)
    colours = np.repeat([COLOURS[x.role] for x in structures], [len(x.mesh.vertices) for x in structures], axis=0)
    light = np.abs(mesh.vertex_normals() @ view.world_to_camera()[2, :3])[:, None]
    raster = rasterize(mesh, view.world_to_camera(), pinhole_for(24.0, SIZE, SIZE))
    return raster.interpolated(mesh, colours * light).astype(np.uint8)


if __name__ == "__main__":
    sheet = []
    for name, path, roles in segmentations():
        for side in SIDES:
            try:
                plan = plan_for(LungFiles([path], side, roles=roles))
                sheet.append(np.hstack([picture(plan, 0), picture(plan, 1)]))
                cv2.putText(sheet[-1], f"{name} {side}", (2, 12), cv2.FONT_HERSHEY_PLAIN, 0.9, (255, 255, 255))
                outcome = trained(plan, 80.0, [plan.proposed_view()], [], Settings(pictures=100), silent)[0].summary
            except InputError as error:
                outcome = f"Refused: {str(error).split(': ', 1)[-1]}"
            print(f"{name}, {side}. {outcome}", flush=True)
    sheet += [0 * sheet[0]] * (-len(sheet) % COLUMNS)
    rows = [np.hstack(sheet[n : n + COLUMNS]) for n in range(0, len(sheet), COLUMNS)]
    cv2.imwrite(sys.argv[1], np.vstack(rows)[..., ::-1])

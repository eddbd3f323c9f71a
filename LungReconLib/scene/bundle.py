"""A scene file that opens in Slicer without this extension, looking through the scope."""

import os
import tempfile
from pathlib import Path

import numpy as np
import slicer

from LungReconLib.core.files import in_utf8
from LungReconLib.core.geometry import transformed
from LungReconLib.core.snapshot import Snapshot
from LungReconLib.scene import nodes
from LungReconLib.scene.headless import HeadlessSlicer

_MOST_LABELS = 12


def write_bundle(path: Path, snapshot: Snapshot) -> None:
    # Slicer unpacks beside the file it writes, so patient data stays on the output's disk.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        host = HeadlessSlicer(in_utf8(Path(folder)))
        _fill(host.scene, snapshot)
        if not host.scene.WriteToMRB(in_utf8(path.resolve()).replace(os.sep, "/")):
            raise OSError(f"Slicer could not write {path.name}")


def _fill(scene: nodes.Node, snapshot: Snapshot) -> None:
    pose, depths = snapshot.estimate.world_to_camera, []
    for structure in snapshot.structures:
        mesh = structure.collapsed(snapshot.estimate.coefficients)
        nodes.add_structure(scene, nodes.title_of(structure.name, structure.role), structure.role, nodes.surface(mesh))
        depths.append(transformed(pose, mesh.vertices)[:, 2])
    depth = np.concatenate(depths)
    to_ras = nodes.pixels_to_ras(snapshot.pinhole, pose, depth.max() + 10)
    nodes.add_frame(scene, f"frame {snapshot.name}", snapshot.picture, to_ras)
    nodes.add_backdrop(scene, "backdrop", snapshot.picture, to_ras)
    if snapshot.points:
        points = nodes.add_points(scene, "points", snapshot.points)
        points.GetDisplayNode().SetPointLabelsVisibility(len(snapshot.points) <= _MOST_LABELS)
        points.GetDisplayNode().SetGlyphScale(1.2)
    rows = [
        [snapshot.pinhole.width / 4, 30 + n * snapshot.pinhole.height / 24, -5] for n in range(len(snapshot.captions))
    ]
    caption = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "caption")
    nodes.set_captions(caption, snapshot.captions, transformed(to_ras, np.array(rows)))

    # These singletons take the place of the desktop's own first 3D view, its camera and the layout.
    view = slicer.vtkMRMLViewNode()
    view.SetLayoutName("1")
    view.SetLayoutLabel("1")
    view.SetName("View1")
    nodes.make_plain(view)
    scene.AddNode(view)
    camera = slicer.vtkMRMLCameraNode()
    camera.SetName("Camera")
    camera.SetLayoutName("1")
    nodes.aim_camera(camera, snapshot.pinhole, pose, max(float(np.median(depth)), 10))
    scene.AddNode(camera)
    layout = slicer.vtkMRMLLayoutNode()
    layout.AddLayoutDescription(layout.SlicerLayoutOneUp3DView, "<layout/>")  # only the number is saved
    layout.SetViewArrangement(layout.SlicerLayoutOneUp3DView)
    scene.AddNode(layout)

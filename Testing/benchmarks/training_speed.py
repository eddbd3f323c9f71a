"""`train --method paper` beside the plain way: VTK, scikit-image, and the same networks in eager float32.

The plain way is the same command in a process of its own, with those three swapped in.
"""

import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import LUNGRECON, model_for, run, timed, training_words, truth_of

sys.path.insert(0, str(Path(__file__).parents[1]))

CASES = ("case-03", "case-08")


def make_plain():
    sys.modules["triton"] = None  # whose LLVM and Mesa's crash in one process
    import torch
    from skimage import measure, morphology
    from support.vtk_silhouettes import VtkSilhouettes

    from LungReconLib.baseline import contours
    from LungReconLib.networks.training import Machine

    renderers = []

    def silhouettes(mesh, displacement, amounts, poses, pinhole):
        if not renderers:
            renderers.append(VtkSilhouettes(mesh, pinhole))
        return renderers[0](displacement, amounts, poses)

    def pooled_with_contours(masks):
        outlines = [
            morphology.dilation(mask, contours.BRUSH) - morphology.erosion(mask, contours.BRUSH) for mask in masks
        ]
        return [[measure.block_reduce(picture, 3, np.mean).round() for picture in kind] for kind in (masks, outlines)]

    contours.silhouettes, contours.pooled_with_contours = silhouettes, pooled_with_contours
    Machine.fastest = lambda: Machine(torch.device("cpu"), half_precision=False, fused=False)


def pictures(patient):
    import cv2
    from support.vtk_silhouettes import VtkSilhouettes

    from LungReconLib.api.patient import load_patient
    from LungReconLib.rendering.raster import silhouettes

    estimator = load_patient(patient).estimator
    mesh, displacement, sampling = estimator.collapse.surfaces.mesh, estimator.collapse.modes[0], estimator.sampling
    parameters = np.random.default_rng(0).uniform(-1, 1, (10_000, 7))
    omegas, poses = sampling.omegas(parameters), sampling.poses(parameters)
    by_vtk = VtkSilhouettes(mesh, estimator.pinhole)
    renderers = (
        lambda part: silhouettes(mesh, displacement, omegas[part], poses[part], estimator.pinhole),
        lambda part: by_vtk(displacement, omegas[part], poses[part]),
    )
    for render in renderers:
        render(slice(10))  # loads our kernel, and compiles VTK's shaders
    our_time = their_time = different = inner = 0
    for start in range(0, 10_000, 500):  # in batches, as training does
        (ours, our_batch), (theirs, their_batch) = (timed(render, slice(start, start + 500)) for render in renderers)
        our_time, their_time, different = (
            our_time + our_batch,
            their_time + their_batch,
            different + (ours != theirs).sum(),
        )
        edges = np.array(
            [
                cv2.morphologyEx(a, cv2.MORPH_GRADIENT, None) | cv2.morphologyEx(b, cv2.MORPH_GRADIENT, None)
                for a, b in zip(ours, theirs)
            ]
        )
        inner += (ours != theirs)[edges == 0].sum()
    print(
        f"{patient.name}, 10,000 pictures: {our_time:.2f} s, VTK {their_time:.1f} s, {their_time / our_time:.0f} times "
        f"as fast; {different / 10_000:.2f} pixels a picture differ, {inner} in all away from an edge"
    )


def main():
    with tempfile.TemporaryDirectory() as folder:
        patients = []
        for name in CASES:
            words = training_words(name, model_for(truth_of(name)["side"], Path(folder)))
            patients.append(Path(folder, name))
            run(*LUNGRECON, *words, "--pictures", 100, "-o", patients[-1])  # compiles the kernels, once per install
            printed, ours = timed(run, sys.executable, __file__, "ours", *words, "-o", patients[-1])
            _, plain = timed(run, sys.executable, __file__, "plain", *words, "-o", Path(folder, "plain"))
            memory = printed.splitlines()[-1]
            print(f"{name}: {ours:.1f} s in {memory}, the plain way {plain:.1f} s, {plain / ours:.1f} times as fast")
        for patient in patients:
            pictures(patient)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    if sys.argv[1] == "plain":
        make_plain()
    from LungReconLib.cli import main as command

    del sys.argv[1]
    try:
        command.run()
    finally:
        print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")

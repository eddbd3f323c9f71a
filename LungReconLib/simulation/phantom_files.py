"""Phantoms as the files that a hospital would have."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation
from threadpoolctl import threadpool_limits

from LungReconLib.anatomy.transforms import write_transform
from LungReconLib.anatomy.writing import write_scan, write_segmentation
from LungReconLib.core.camera import RightEye, Scope, View
from LungReconLib.core.files import replacing
from LungReconLib.core.geometry import Array, affine, smoothstep, transformed
from LungReconLib.core.progress import Progress, counted, silent
from LungReconLib.core.roles import lateral
from LungReconLib.core.settings import Settings
from LungReconLib.core.threads import cores
from LungReconLib.scope.calibration import write_scope, write_view
from LungReconLib.scope.pictures import write_picture
from LungReconLib.scope.video import video_writer
from LungReconLib.simulation.phantom import Phantom
from LungReconLib.simulation.phantom_frames import PhantomScope

# Off-centre and with barrel distortion, as real scopes are.
SCOPE = Scope(1280, 720, np.array([[660.0, 0, 652], [0, 660, 351], [0, 0, 1]]), np.array([-0.14, 0.04, 0, 0, 0]))
VIDEO_SCOPE = SCOPE.resized(640, 360)
STEREO_SCOPE = replace(VIDEO_SCOPE, right=RightEye(VIDEO_SCOPE, affine(np.eye(3), np.array([-4.5, 0, 0]))))
SURVEY_FRAMES, GRASP_FRAMES = 56, 24
_COHORT, _FRAMES = 8, 3
_RATE, _PORT_MM = 12.5, 20.0  # of a sweep: frames a second, and how far the scope is in
_FIELD_RADIUS = 0.47  # of the picture's width


def view_of(phantom: Phantom) -> View:
    """From a low lateral port, up the lung towards the nodule."""
    up = np.array([lateral(phantom.side), 0, 0])
    lung = phantom.lobes.points(2)
    level = lung[np.abs(lung[:, 2] + 62) < 4]
    position = ((level @ up).max() - 7) * up + np.array([0, 16, -62])
    return View(position, phantom.collapsed(phantom.nodule_centre[None], "upper")[0] + 4 * up, up)


def write_frames(folder: Path, phantom: Phantom, scope: Scope, count: int) -> Array:
    """Frames with masks from around the phantom's view, with the scope and the view. Returns the true poses."""
    view, camera = view_of(phantom), PhantomScope(phantom, scope, _FIELD_RADIUS * scope.width)
    reach = Settings(camera_range="narrow").camera_reach(phantom.side)
    poses = view.strayed(np.random.default_rng(phantom.seed).uniform(-0.7, 0.7, (count, 6)) * reach)
    for n, pose in enumerate(poses):
        frame, mask = camera.picture(pose)
        write_picture(folder / "frames" / f"{n:03}.jpg", frame)
        write_picture(folder / "masks" / f"{n:03}.png", mask)
    write_scope(folder / "scope.yaml", scope)
    write_view(folder / "view.json", view)
    return poses


def sweep_poses(view: View, count: int, rate: float, reach: Array | float = 1.0) -> Array:
    """The scope turns about a port behind it, and slides in and out."""
    pose, tip = view.world_to_camera(), np.radians(view.scope_angle)
    shaft = np.array([0, -np.sin(tip), np.cos(tip)])
    waves = np.sin(np.arange(count)[:, None] / rate * [1.3, 1.9, 0.9, 1.6]) * np.reshape(reach, (-1, 1))
    poses = []
    for turn, inserted in zip(Rotation.from_rotvec(waves[:, :3] * [0.07, 0.2, 0.1]).as_matrix(), 7 * waves[:, 3]):
        poses.append(affine(turn, _PORT_MM * (turn @ shaft - shaft) - inserted * shaft) @ pose)
    return np.array(poses)


def write_sweep(path: Path, phantom: Phantom, scope: Scope, count: int) -> Array:
    """Returns the true poses."""
    camera, poses = (
        PhantomScope(phantom, scope, _FIELD_RADIUS * scope.width),
        sweep_poses(view_of(phantom), count, _RATE),
    )
    with replacing(path) as aside, video_writer(aside, scope.width, scope.height, _RATE) as write:
        for n, pose in enumerate(poses):
            write(camera.picture(pose)[0], n / _RATE)
    return poses


def survey_of(phantom: Phantom) -> tuple[Array, Array, Array]:
    """The scope looks around and settles, and then a grasper lifts the lung.

    For each frame: the pose, the pull, and the tumor in the camera's frame.
    """
    frames, low = np.arange(SURVEY_FRAMES + GRASP_FRAMES), view_of(phantom)
    view = replace(low, position=low.position + np.array([0, -6, 42]))
    poses = sweep_poses(view, len(frames), _RATE, 1.8 - 1.5 * smoothstep(frames, 36, SURVEY_FRAMES))
    lifts = smoothstep(frames, SURVEY_FRAMES + 1, len(frames) - 4)[:, None] * [10.0 * lateral(phantom.side), -9, 0]
    tumor = phantom.collapsed(phantom.nodule_centre[None], "upper")
    return poses, lifts, np.array([transformed(x, phantom.pulled(tumor, lift)[0]) for x, lift in zip(poses, lifts)])


def write_survey(path: Path, phantom: Phantom, scope: Scope, progress: Progress = silent) -> None:
    """With a stereo scope, both eyes are side by side. Its lenses must be alike."""
    poses, lifts, _ = survey_of(phantom)
    eyes = [(PhantomScope(phantom, scope, _FIELD_RADIUS * scope.width), np.eye(4))]
    eyes += [(eyes[0][0], scope.right.from_left)] if scope.right else []

    def picture(n: int) -> Array:
        return np.hstack(
            [x.picture(to_eye @ poses[n], lifts[n] if n >= SURVEY_FRAMES else None)[0] for x, to_eye in eyes]
        )

    with (
        threadpool_limits(1, "blas"),
        ThreadPoolExecutor(cores()) as pool,
        replacing(path) as aside,
        video_writer(aside, len(eyes) * scope.width, scope.height, _RATE) as write,
    ):
        for n, frame in enumerate(counted(pool.map(picture, range(len(poses))), len(poses), "Filming", progress)):
            write(frame, n / _RATE)


def write_pair(folder: Path, phantom: Phantom, frames: int = 0, height_mm: float = 300) -> None:
    """One patient of a cohort. A cone-beam CT of less than about 220 mm cuts the lung off."""
    write_segmentation(folder / "ct.seg.nrrd", {**phantom.lobe_segments(), "airways": phantom.central_airways()})
    segments, to_ct = phantom.cone_beam(height_mm)
    write_segmentation(folder / "cbct.seg.nrrd", segments)
    write_transform(folder / "cbct_to_ct.tfm", to_ct)
    if frames:
        write_frames(folder, phantom, SCOPE.resized(320, 180), frames)


def write_sample(folder: Path, progress: Progress) -> dict[str, Array]:
    """A `cohort` of phantoms and another as the `case`. Returns where its tumor truly is, in each frame's camera."""
    phantom, case = Phantom(spacing=1.0), folder / "case"
    for seed in counted(range(_COHORT, -1, -1), _COHORT + 1, "Making phantoms", progress):
        if seed:
            height_mm = 150 if seed % 4 == 0 else 300
            write_pair(folder / "cohort" / f"phantom-{seed}", Phantom(seed), frames=4, height_mm=height_mm)
        else:
            segments = phantom.segments()
            write_segmentation(case / "ct.seg.nrrd", segments)
            write_scan(case / "scan.nrrd", phantom.scan(segments))
            poses = write_frames(case, phantom, SCOPE, _FRAMES)
    write_survey(case / "survey.mp4", phantom, VIDEO_SCOPE, progress)
    tumor = phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
    return {f"{n:03}": transformed(pose, tumor) for n, pose in enumerate(poses)}

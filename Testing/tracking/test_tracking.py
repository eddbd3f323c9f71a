import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from LungReconLib.api.pinning import Pins
from LungReconLib.core.camera import View, positions_of
from LungReconLib.core.geometry import affine, transformed
from LungReconLib.estimation.multi_view import pivot_of
from LungReconLib.perception.propagation import MaskPropagator
from LungReconLib.scope.video import Video
from LungReconLib.simulation.phantom_files import sweep_poses
from LungReconLib.tracking import patches
from LungReconLib.tracking.bundle import Sightings, adjust

RNG = np.random.default_rng(0)
GRAIN = sum(cv2.GaussianBlur(RNG.normal(0, size, (1600, 1600)), (0, 0), size) for size in (1.5, 3, 7, 16))
TISSUE = ((130 + 35 * GRAIN)[..., None] * [1, 0.55, 0.5]).clip(0, 255).astype(np.uint8)


def shot(turn=0.0, zoom=1.0, shift=(0, 0)):
    """With the warp from the tissue to it."""
    warp = cv2.getRotationMatrix2D((800, 800), turn, 0.5 * zoom)
    warp[:, 2] += np.add(shift, [-560, -620])
    blurred = cv2.GaussianBlur(TISSUE, (0, 0), 0.8 / zoom) if zoom < 1.5 else TISSUE
    return cv2.warpAffine(blurred, warp, (480, 360)), warp


@given(st.floats(-8, 8), st.floats(0.9, 1.1), st.floats(-14, 14), st.floats(-14, 14))
def test_patches_are_found_to_a_fraction_of_a_pixel_under_other_light(turn, zoom, x, y):
    (first, to_first), (second, to_second) = shot(), shot(turn, zoom, (x, y))
    field, light = np.ones((360, 480), np.uint8), np.linspace(0.6, 1.1, 480)[:, None]
    before, after = patches.Texture.of(first, field), patches.Texture.of((second * light).astype(np.uint8), field)
    pixels = patches.corners_in(before.fine, np.pad(field[90:-90, 120:-120], ((90,), (120,))), np.zeros((0, 2)), 30)
    moved, shared = patches.flowed(before, after, pixels)
    warps = np.dstack([np.tile(shared, (len(moved), 1, 1)), moved])
    found = patches.matched(after.fine, patches.cut_out(before.fine, pixels), warps)[0] > 0.7
    true = cv2.transform(cv2.transform(pixels[None], cv2.invertAffineTransform(to_first)), to_second)[0]
    assert found.mean() > 0.8
    assert np.median(np.linalg.norm(warps[found, :, 2] - true[found], axis=1)) < 0.25


def test_cameras_and_depths_are_recovered_while_the_lung_rises_and_falls():
    rng, on_wall = np.random.default_rng(1), np.arange(200) < 80
    true = (
        np.column_stack([rng.uniform(-0.5, 0.5, (200, 2)), np.ones(200)])
        * (rng.uniform(40, 70, 200) + 30 * on_wall)[:, None]
    )
    turns, moves = Rotation.from_rotvec(rng.normal(0, 0.08, (8, 3))).as_matrix(), rng.normal(0, 6, (8, 3))
    poses, views = [np.eye(4), *map(affine, turns, moves)], []
    for pose, rise in zip(poses, np.sin(np.arange(9.0))):
        seen = transformed(pose, true + on_wall[:, None] * [0, rise, 0])
        start = affine(pose[:3, :3], 0.8 * pose[:3, 3])
        views.append(
            Sightings(
                np.arange(200), seen[:, :2] / seen[:, 2:], np.tile(1e6 * np.eye(2), (200, 1, 1)), start, np.zeros(3)
            )
        )
    positions = true * rng.uniform(0.8, 1.2, (200, 1))
    for slack in (50, 20, 5, 2, 1, 1, 1, 1):
        adjust(
            views,
            positions,
            on_wall,
            positions.copy(),
            np.tile(0.01 * np.eye(3), (200, 1, 1)),
            np.diag([10, 0.4, 10]),
            slack,
        )
    size = np.linalg.norm(true) / np.linalg.norm(positions)
    assert size * positions == pytest.approx(true, abs=0.5)
    assert size * positions_of(np.array([x.pose for x in views])) == pytest.approx(
        positions_of(np.array(poses)), abs=0.2
    )


@pytest.mark.parametrize("angle", [0, 30])
def test_the_port_is_where_the_shafts_meet(angle):
    view = View(np.zeros(3), np.array([0, 0, 80.0]), np.array([0, -1.0, 0]), angle)
    poses, tip = sweep_poses(view, 200, 25.0), np.radians(angle)
    poses = np.concatenate(
        [
            poses,
            sweep_poses(view, 200, 25.0)
            @ affine(
                turn := Rotation.from_rotvec([0.3, 0, 0]).as_matrix(),
                (np.eye(3) - turn) @ (port := 20 * np.array([0, np.sin(tip), -np.cos(tip)])),
            ),
        ]
    )
    assert pivot_of(poses, np.zeros((400, 3)), angle, 1.0) == pytest.approx(port, abs=0.01)
    assert pivot_of(poses, np.zeros((400, 3)), angle + 30, 1.0) is None


def pinned(frame, pixel):
    pins = Pins()
    pins.add_at(frame, pixel)
    return pins


def test_a_pin_stays_on_its_tissue_as_the_scope_moves_in_and_a_cautery_covers_it():
    place, (frame, warp) = np.array([830.0, 770, 1]), shot()
    marking, misses = pinned(frame, warp @ place), []
    for n in range(1, 60):
        frame, warp = shot(0.4 * n, 1.025**n, (-n, 0.5 * n))
        tip = np.rint(warp @ place + max(40 - n, 0) * np.array([5, 3])).astype(int)
        marking.follow(cv2.line(frame, tip.tolist(), (tip + np.array([500, 300])).tolist(), (90, 90, 95), 26))
        misses.append(np.linalg.norm(marking.states()[0].pixel - warp @ place))
    assert max(misses) < 3


def test_a_pin_is_hidden_on_other_tissue_and_found_again():
    place, (frame, warp) = np.array([830.0, 770, 1]), shot()
    marking = pinned(frame, warp @ place)
    for _ in range(6):
        marking.follow(frame[::-1].copy())
        assert marking.states()[0].pixel is None
    frame, warp = shot(20, 1.2, (60, -30))
    for _ in range(6):
        marking.follow(frame)
    assert marking.states()[0].pixel == pytest.approx(warp @ place, abs=1)


def test_an_outline_flows_with_the_tissue():
    disc = cv2.circle(np.zeros((1600, 1600), np.float32), (800, 800), 150, 1, -1)
    frame, warp = shot()
    carrier = MaskPropagator(frame, np.dstack([cv2.warpAffine(disc, warp, (480, 360))] * 2))
    for n in range(1, 8):
        frame, warp = shot(n, 1 + 0.02 * n, (4 * n, 0))
        found = carrier.propagate(frame)[..., 0] > 0.5
    assert (found == (cv2.warpAffine(disc, warp, (480, 360)) > 0.5)).mean() > 0.99


def test_a_pin_on_real_tissue_comes_back(shared):
    frames = [x.picture for x in Video(shared / "real-files/liver-clip/endo.mp4").frames(longest=800) if x.index < 60]
    marking = pinned(frames[0], start := np.array([290.0, 330]))
    for frame in (*frames[1:], *frames[-2::-1]):
        marking.follow(frame)
    assert marking.states()[0].pixel == pytest.approx(start, abs=2)

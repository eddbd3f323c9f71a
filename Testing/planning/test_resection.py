"""The nodule's site, the wedge and segments, against the phantom's own voxels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import LungReconLib
from LungReconLib.anatomy.writing import write_segmentation
from LungReconLib.api import planning
from LungReconLib.core.camera import View
from LungReconLib.core.errors import InputError
from LungReconLib.core.estimate import Estimate
from LungReconLib.core.mesh import sphere
from LungReconLib.core.names import is_segment
from LungReconLib.core.presets import layers_for
from LungReconLib.core.settings import LINES, SPACES, parsed_port
from LungReconLib.planning.nodules import Nodule
from LungReconLib.planning.ribs import place_of, port_at
from LungReconLib.planning.segments import borders_on
from LungReconLib.planning.wedge import planned_wedge

PLANE = 30.0  # the A coordinate that parts the upper lobe's two segments


@pytest.fixture(scope="module")
def files(phantom, case, tmp_path_factory):
    upper = phantom.lobe("upper")
    front = upper.centres()[:, 1].reshape(upper.voxels.shape) > PLANE
    parts = {
        "RS3": upper.holding(upper.voxels & front),
        "right posterior segment": upper.holding(upper.voxels & ~front),
    }
    write_segmentation(path := tmp_path_factory.mktemp("further") / "more.seg.nrrd", parts)
    return [case / "ct.seg.nrrd", path]


@pytest.fixture(scope="module")
def plan(files):
    return planning.plan_for(planning.LungFiles(files, "right"))


@pytest.fixture(scope="module")
def nodule(plan):
    return Nodule("tumor", plan.deformable, "right", plan.further)


def site_from(nodule, plan, position):
    """In the inflated lung, where the phantom's voxels are the truth."""
    pose = View(np.array(position, float), nodule.surface.mean(axis=0), np.array([0.3, 1, 0.2])).world_to_camera()
    return nodule.site(estimate := Estimate(np.zeros(1), pose), plan.deformable.lobes(estimate))


def test_the_site_names_the_lobe_the_face_and_what_is_in_the_way(nodule, plan, phantom):
    outside = phantom.lobes.holding(phantom.lobes.voxels != 1).around(phantom.nodule_centre[None], margin=25).points()
    site = site_from(nodule, plan, [220, 8, 40])
    assert (site.lobe, site.face, site.advice) == ("upper", "costal", None)
    assert site.mark.depth_mm == pytest.approx(
        np.linalg.norm(outside - phantom.nodule_centre, axis=1).min() - 8, abs=1.2
    )
    assert site_from(nodule, plan, [120, 60, -170]).behind in ("middle", "lower")
    assert "turned away" in site_from(nodule, plan, [-40, 8, 130]).advice


@pytest.mark.parametrize("moves", [(0, 0, 0), (-6, 0, 0), (4, 70, 25)])
def test_the_wedge_clears_its_margin_and_has_the_volume_that_it_says(nodule, plan, phantom, moves):
    wedge, tissue = planned_wedge(nodule, 20, plan.meshes, moves), phantom.lobe("upper")
    removed = ((points := tissue.points()) @ wedge.normals.T > wedge.offsets).all(axis=1)
    left = np.linalg.norm(points[~removed] - phantom.nodule_centre, axis=1).min() - 8
    assert left == pytest.approx(20 + moves[0], abs=1.5) and wedge.margin_mm == 20 + moves[0]
    assert wedge.volume_ml == pytest.approx(removed.sum() * tissue.voxel_ml, rel=0.05) and removed.mean() < 0.4
    assert np.linalg.norm(wedge.line - phantom.nodule_centre, axis=2).min() > 8 + wedge.margin_mm - 1.5


def test_a_branch_that_is_cut_is_counted_with_its_width(nodule, plan):
    wedge, ball = planned_wedge(nodule, 20, {}, (0, 0, 0)), sphere(2000)
    heights = wedge.normals @ (centre := nodule.surface.mean(axis=0)) - wedge.offsets
    floor = int((wedge.normals @ nodule.mark.normal).argmax())
    vessel = ball.moved_to(ball.vertices * 2.5 + centre - heights[floor] * wedge.normals[floor])
    assert planned_wedge(nodule, 20, {"veins": vessel}, (0, 0, 0)).crossed == {"veins": [pytest.approx(5, abs=0.3)]}
    with pytest.raises(InputError, match="three numbers"):
        planned_wedge(nodule, 20, {}, (99, 0, 0))


def test_the_ring_lies_on_the_pleura_a_margin_from_the_nodules_column(nodule, phantom):
    ring = nodule.ring(15).reshape(-1, 3)
    assert np.linalg.norm(ring - nodule.mark.position, axis=1) == pytest.approx(8 + 15, abs=2.5)
    assert KDTree(nodule.pleura.vertices).query(ring)[0].max() < 3


def test_segments_follow_the_lung_and_ribs_do_not(files, nodule, plan, phantom):
    found = LungReconLib.inspect(files, side="right")
    assert (found["further"], found["unused"]) == (["RS3", "right posterior segment"], ["ribs"])
    assert LungReconLib.inspect(files, side="right", role={"RS3": "ignore"})["further"] == ["right posterior segment"]
    site = site_from(nodule, plan, [220, 8, 40])
    assert site.segment == "right posterior segment"
    assert site.plane_mm == pytest.approx(PLANE - phantom.nodule_centre[1] - 8, abs=1.5)
    assert borders_on(plan.meshes["upper"], plan.further)[..., 1] == pytest.approx(PLANE, abs=3)


@pytest.mark.parametrize("name", ["S3", "LS10", "RS 1", "S1+2", "right lower lobe superior segment"])
def test_a_segment_is_told_by_its_name(name):
    assert is_segment(name)
    assert not any(map(is_segment, ["Segment_1", "lymph nodes 4", f"{name} artery", f"{name} margin", "ribs 3"]))


def test_layers_add_to_a_preset():
    assert layers_for(["veins"]) == layers_for([]) | {"veins"} and "lobes" not in layers_for(["least", "S3"], ["S3"])
    with pytest.raises(InputError, match="cannot be shown"):
        layers_for(["S3"])


@given(st.tuples(*[st.floats(-1, 1)] * 3), st.floats(-0.9, 0.9))
def test_an_isoline_of_a_sphere_is_its_circle(way, level):
    way = np.array(way) + np.array([0, 0, 1.5])
    line = sphere(2000).isoline(sphere(2000).vertices @ (way := way / np.linalg.norm(way)) - level)
    assert line @ way == pytest.approx(level, abs=1e-6)
    assert np.linalg.norm(line[:, 0] - line[:, 1], axis=1).sum() == pytest.approx(
        2 * np.pi * np.sqrt(1 - level**2), rel=0.02
    )


def test_ports_lie_on_the_wall_in_order(plan):
    for line, degrees in LINES.items():
        ports = np.array([port_at(plan.chest, space, line) for space in SPACES])
        assert (np.diff(ports[:, 2]) < 0).all() and np.abs(plan.chest.beyond(ports[:-2])[0]).max() < 4
        assert place_of(plan.chest, ports)[1] == pytest.approx(degrees, abs=1)
    assert parsed_port("5th ICS, Anterior axillary line") == (5, "anterior axillary")
    with pytest.raises(InputError, match="is not a port"):
        parsed_port("12 mid-axillary")

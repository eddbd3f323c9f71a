"""The fit alone, on evidence that is drawn from a known collapse."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from LungReconLib.api.planning import plan_of
from LungReconLib.core.config import CONFIG
from LungReconLib.core.geometry import transformed
from LungReconLib.deformation.chest import Chest
from LungReconLib.deformation.thorax import Thorax
from LungReconLib.estimation.evidence import evidence_from
from LungReconLib.estimation.fit import Fit
from LungReconLib.estimation.rejection import advice_for
from LungReconLib.estimation.search import finished, refined
from LungReconLib.networks.prediction import Prediction, probabilities_of
from LungReconLib.planning.ports import Port, SearchSpace
from LungReconLib.scope.calibration import read_view
from LungReconLib.scope.canvas import CANVAS, Picture, on_grid
from LungReconLib.scope.lens import spanning
from LungReconLib.simulation.patient_scenes import patient_pictures


@pytest.fixture(scope="module")
def thorax(lung):
    return Thorax.of(plan_of(lung, None, None, "fit").collapse, Chest.around(lung.labels, "right"))


@pytest.fixture(scope="module")
def space(case, thorax):
    return SearchSpace(thorax.chest, [Port(read_view(case / "view.json"), np.array([10.0, 10, 8, 8, 8, 10]))])


def shots(thorax, space, count, seed):
    rng = np.random.default_rng(seed)
    return patient_pictures(thorax, space.poses(10 * count, rng), count, rng)


def refined_from(fit, space, weights, noise_scales):
    return finished(refined(fit, space, (space.planned[0].view.world_to_camera(), weights), noise_scales))


def evidence_of(picture, lobes):
    log_depth = on_grid(np.log(picture.depth.clip(1))) + 0.7  # its scale is not known
    none = 0 * log_depth
    return evidence_from(picture, Prediction(probabilities_of(picture.mask), *[none] * 4, log_depth, none), lobes)


def test_a_known_collapse_and_camera_are_found_from_the_plan(thorax, space, lung):
    before, after = [], []
    for picture, pose, weights in shots(thorax, space, 8, 3):
        fit = Fit(thorax, evidence_of(picture, lung.lobes), CONFIG.fit)
        found = refined_from(fit, space, np.zeros(0), (6, 4, 3, 2, 2, *[1] * 8))
        true = transformed(pose, thorax.vertices_for(weights))
        seen = (thorax.labels > 0) & (np.hypot(true[:, 0], true[:, 1]) < 0.5 * true[:, 2])
        for errors, unknowns in ((before, 0 * found.unknowns), (after, found.unknowns)):
            vertices = transformed(
                replace(found, unknowns=unknowns).pose, thorax.vertices_for(unknowns[6:][: thorax.unknowns])
            )
            errors.append(np.linalg.norm(vertices - true, axis=1)[seen].mean())
    assert np.median(after) < 0.65 * np.median(before)


def test_seen_edges_lie_on_the_masks_borders_and_know_their_sides(thorax, space, lung):
    for picture, *_ in shots(thorax, space, 4, 4):
        edges, matrix = evidence_of(picture, lung.lobes).edges, picture.pinhole.matrix
        sides = [(edges.rays + x * 4 * edges.normals / matrix.diagonal()[:2].min()) for x in (-1, 1)]
        x, y = (
            np.rint(np.array(sides) * matrix.diagonal()[:2] + matrix[:2, 2]).astype(int).clip(0, np.array(CANVAS) - 1).T
        )
        assert ((1 << picture.mask[y, x].clip(0, 7)) & edges.sides > 0).all(axis=1).mean() > 0.85


def test_a_lung_that_would_pass_the_ribs_is_pushed_back(thorax, space, lung):
    (picture, *_), outward = next(shots(thorax, space, 1, 5)), thorax.chest.up
    weights = (thorax.lung_modes.mean(axis=0).T @ outward).astype(float)
    weights *= 60 / (weights @ weights)
    fit = Fit(thorax, evidence_of(picture, lung.lobes), CONFIG.fit)

    def through_ribs(unknowns):
        return thorax.chest.beyond(thorax.vertices_for(unknowns[6:][: thorax.unknowns])[thorax.labels > 0])[0].max()

    start = np.pad(weights, (6, fit.size - 6 - len(weights)))
    assert through_ribs(refined_from(fit, space, weights, (3, 2, 1, 1)).unknowns) < 8 < through_ribs(start)


@pytest.mark.parametrize(("turns", "way"), [(0, "up"), (-1, "right"), (2, "down")])
def test_advice_names_the_way_to_the_lungs_edge(thorax, turns, way):
    """Upright, the wall is a strip at the top."""
    mask = np.rot90(np.repeat([0, 1, 3], [40, 100, 116]).astype(np.uint8)[:, None].repeat(256, axis=1), turns)
    mask = cv2.resize(mask, CANVAS, interpolation=cv2.INTER_NEAREST)
    pinhole = spanning(np.full(2, -0.5), np.full(2, 0.5), *CANVAS)
    picture = Picture(pinhole, np.zeros((*mask.shape, 3), np.uint8), mask < 255, mask, np.ones(mask.shape))
    evidence = evidence_of(picture, ["upper", "middle", "lower"])
    assert f"further {way}," in advice_for(picture, evidence, thorax, np.zeros(thorax.unknowns), np.eye(4))

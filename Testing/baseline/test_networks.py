import cv2
import numpy as np
import pytest
import torch
from support.projection import pixel_of
from torch import nn

from LungReconLib.baseline.augmentation import strip_of
from LungReconLib.baseline.contours import Sampling
from LungReconLib.baseline.losses import ShapeLoss, perspective_matrix, translation_losses
from LungReconLib.baseline.networks import Regressor, Translator, colour_features, contour_features
from LungReconLib.baseline.observation import observe_example
from LungReconLib.core.camera import Scope, View

PINHOLE = Scope(180, 120, np.array([[90.0, 0, 96.3], [0, 105, 55.1], [0, 0, 1]]))
SAMPLING = Sampling(View(np.zeros(3), np.array([0.0, 10, 100]), np.array([0.0, -1, 0])), np.full(6, 12.0))
RNG = np.random.default_rng(0)
VERTICES, DISPLACEMENT = RNG.normal(0, 60, (2, 50, 3))


def example(turns=0):
    """Pink lung below a straight outline, brown wall above, in a round field."""
    mask = np.zeros((240, 240), np.uint8)
    mask[120:] = 3
    mask[cv2.circle(np.ones_like(mask), (120, 120), 115, 0, -1) > 0] = 255
    colours = np.zeros((256, 3), np.uint8)
    colours[[0, 3]] = [[110, 70, 40], [230, 120, 150]]
    mask = np.ascontiguousarray(np.rot90(mask, turns))
    return colours[mask], mask


def test_the_perspective_matrix_projects_as_the_camera_does():
    point = np.array([12.0, -7, 80])
    x, y, _, w = perspective_matrix(PINHOLE) @ [*point, 1]
    pixel = pixel_of(point, PINHOLE)
    assert (np.array([x, y]) / w + 1) / 2 * [180, 120] - 0.5 == pytest.approx(pixel)


def test_the_reconstruction_error_is_the_mean_distance_after_each_meshs_own_matrix():
    estimated, true = RNG.uniform(-1, 1, (2, 4, 7))

    def clipped(parameters):
        meshes = VERTICES + SAMPLING.omegas(parameters)[:, None, None] * DISPLACEMENT
        matrices = perspective_matrix(PINHOLE) @ SAMPLING.poses(parameters)
        return np.einsum("nij,nvj->nvi", matrices, np.pad(meshes, ((0, 0), (0, 0), (0, 1)), constant_values=1))[..., :3]

    loss = ShapeLoss(VERTICES, DISPLACEMENT, SAMPLING, PINHOLE, torch.device("cpu"))
    terms = loss(torch.tensor(estimated).float(), torch.tensor(true).float())
    assert terms["reconstruction"].item() == pytest.approx(
        np.linalg.norm(clipped(estimated) - clipped(true), axis=2).mean(), rel=1e-4
    )
    assert terms["parameters"].item() == pytest.approx(((estimated - true) ** 2).mean(), rel=1e-4)


def test_the_kl_term_is_torchs():
    mean, log_variance = torch.tensor(RNG.normal(size=(2, 5, 8)))
    normal = torch.distributions.Normal
    expected = torch.distributions.kl_divergence(normal(mean, (log_variance / 2).exp()), normal(0, 1)).sum(1).mean()
    assert translation_losses(mean, mean, log_variance, mean.sigmoid())["KL divergence"].item() == pytest.approx(
        expected.item()
    )


def test_the_reconstruction_terms_gradient_is_that_of_torchs_cross_entropy():
    logits, targets = torch.tensor(RNG.normal(size=(20, 30)), requires_grad=True), torch.tensor(RNG.random((20, 30)))
    ours = translation_losses(logits, targets, targets, targets)["reconstruction"]
    theirs = nn.functional.binary_cross_entropy_with_logits(logits, targets, reduction="sum") / 20
    assert ours.item() == pytest.approx(theirs.item(), rel=0.1)
    assert torch.allclose(*(torch.autograd.grad(3 * loss, logits)[0] for loss in (ours, theirs)))


@pytest.mark.parametrize("entry", ["from_contour", "from_colour"])
def test_the_vae_has_three_fully_connected_layers_each_way(entry):
    vae = Translator()
    for layers in ([getattr(vae, entry), *vae.encoder], vae.decoder):
        assert [type(layer) for layer in layers if list(layer.parameters())] == [nn.Linear] * 3


def test_a_training_step_keeps_every_tensor_on_its_device():
    """The meta device stands in for a GPU: mixing it with the CPU fails in the same way."""
    device = torch.device("meta")
    grey, colour = (torch.zeros(4, 40, 60, *extra, dtype=torch.uint8, device=device) for extra in ((), (3,)))
    logits, *code = Translator().to(device)(contour_features(grey, grey), colour_features(colour, grey))
    loss = ShapeLoss(VERTICES, DISPLACEMENT, SAMPLING, PINHOLE, device)
    estimated = Regressor().to(device)(logits, loss.vertices)
    total = sum(loss(estimated, estimated.detach()).values()) + sum(translation_losses(logits, *code, logits).values())
    total.backward()
    assert total.device == device


def test_exposure_does_not_change_the_colour_features():
    frame, _ = example()
    colours, visible = torch.tensor(cv2.resize(frame[60:180, 60:180], (60, 40)))[None], torch.full((1, 40, 60), 255)
    assert torch.allclose(colour_features(colours, visible), colour_features(colours // 2, visible), atol=0.06)


def test_the_rim_and_instruments_are_not_part_of_the_contour():
    frame, mask = example()
    mask[100:200, 110:130] = 254
    rows, columns = np.nonzero(observe_example(frame, mask).contour())
    assert set(rows) == {19, 20}
    assert not {28, 29, 30, 31} & set(columns)


@pytest.mark.parametrize("turns", range(4))
def test_an_example_is_unrolled_with_the_wall_above_whichever_way_it_is_turned(turns):
    strip = strip_of(observe_example(*example(turns))).astype(int)
    assert np.abs(strip[:38] - [110, 70, 40]).max() < 12
    assert np.abs(strip[42:] - [230, 120, 150]).max() < 12

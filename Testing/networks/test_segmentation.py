from itertools import islice

import cv2
import numpy as np
import pytest
import safetensors.torch
import skimage.data
import torch
from torch.nn import functional

from LungReconLib.api.pretraining import pretrain
from LungReconLib.core.errors import InputError
from LungReconLib.networks import optimisers, pretraining, training
from LungReconLib.networks.backbone import MobileNetV4
from LungReconLib.networks.prediction import SHIPPED, shipped_predictor
from LungReconLib.networks.pretrained import BACKBONE, backbone_weights, download
from LungReconLib.networks.segmentation import SegmentationNetwork
from LungReconLib.networks.training_set import TrainingSet, corners_of, segmentation_losses
from LungReconLib.scope.calibration import read_scope
from LungReconLib.scope.canvas import CANVAS, Picture, on_canvas, on_grid
from LungReconLib.scope.lens import spanning
from LungReconLib.scope.pictures import read_frame, read_mask
from LungReconLib.simulation.dataset import synthetic_pictures


@pytest.fixture(scope="module")
def published():
    try:
        download(None, [BACKBONE])
    except InputError as error:
        pytest.skip(f"needs MobileNetV4's weights: {error}")
    return safetensors.torch.load_file(backbone_weights(None))


@pytest.fixture(scope="module")
def pictures():
    return list(islice(synthetic_pictures(24, np.random.default_rng(0)), 0, None, 3))


def test_the_backbone_under_its_published_classifier_knows_a_cat(published):
    backbone = MobileNetV4()
    backbone.load_published(published)
    cat = (cv2.resize(skimage.data.chelsea(), (224, 224)) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    features = backbone.eval()(torch.tensor(cat).float().permute(2, 0, 1)[None])[-1].mean((2, 3), keepdim=True)
    norm = (published[f"norm_head.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
    features = functional.batch_norm(functional.conv2d(features, published["conv_head.weight"]), *norm).relu()
    chances = functional.linear(features.flatten(), published["classifier.weight"], published["classifier.bias"])
    assert chances.softmax(dim=0)[281:286].sum() > 0.8  # ImageNet's five house cats


def test_fusing_does_not_change_what_the_network_says(pictures):
    torch.manual_seed(0)
    network, batch = SegmentationNetwork(), TrainingSet.of(pictures[:2])
    with torch.no_grad():
        network(*batch[:3])  # so that its normalisation has something to fold in
        assert torch.allclose(network.eval()(*batch[:3]), network.fused()(*batch[:3]), atol=1e-3)


def test_a_mirrored_example_is_the_example_of_the_mirrored_picture(pictures):
    picture = pictures[0]
    (left, top), (right, bottom) = corners_of(picture.pinhole)
    half = np.array([right - left, bottom - top]) / (np.array(CANVAS) - 1) / 2
    pinhole = spanning(np.array([-right, top]) - half, np.array([-left, bottom]) + half, *CANVAS)
    maps = (picture.colour, picture.field, picture.mask, picture.depth, picture.ribbed)
    expected = TrainingSet.of([Picture(pinhole, *(x[:, ::-1].copy() for x in maps))])
    for ours, theirs in zip(TrainingSet.of([picture]).mirrored(), expected):
        assert torch.allclose(ours.float(), theirs.float(), atol=0.01)


def test_a_step_in_depth_tells_a_lobe_that_hides_another_from_a_fissure():
    mask, depth = np.repeat([1, 2, 3], [80, 80, 96]).astype(np.uint8), np.repeat([50, 50, 70], [80, 80, 96])
    mask, depth = (x[:, None].repeat(320, axis=1) for x in (mask, depth.astype(np.float32)))
    picture = Picture(spanning(-np.ones(2), np.ones(2), *CANVAS), np.dstack([mask] * 3), mask > 0, mask, depth)
    borders, hiding = TrainingSet.of([picture]).shares[0, :, 40, 4:6].T
    assert np.flatnonzero(borders).tolist() == [19, 20, 39, 40]
    assert np.flatnonzero(hiding).tolist() == [39, 40]


def test_training_keeps_every_tensor_on_its_device(pictures):
    """The meta device stands in for a GPU: mixing it with the CPU fails in the same way."""
    device = torch.device("meta")
    batch = TrainingSet.of(pictures[:2]).to(device).drawn(4).mirrored().shrunk(224, 160).recoloured()
    network = SegmentationNetwork().to(device)
    total = sum(segmentation_losses(network(*batch[:3]), batch).values())
    total.backward()
    optimisers.step(optimisers.muon(network.decoder, fused=False, dtype=torch.float32), 1e-3)
    assert total.device == device


def test_pretraining_ends_the_same_after_an_interruption(published, pictures, case, tmp_path, monkeypatch):
    monkeypatch.setattr(pretraining, "synthetic_pictures", lambda count, rng: rng.permutation(pictures)[:3])
    for name, value in {"_STEPS_PER_ROUND": 1, "_SMALL_BATCH": 4, "_BATCH": 4}.items():
        monkeypatch.setattr(pretraining, name, value)

    def interrupt(step):
        if step.done == 1:
            raise KeyboardInterrupt

    pretrain(2, 5, case, None, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        pretrain(2, 5, case, None, tmp_path / "resumed", interrupt)
    steps = []
    pretrain(2, 5, case, None, tmp_path / "resumed", steps.append)
    assert [step.done for step in steps] == [1, 2] and 0 < steps[-1].losses["validation"] < 1
    assert (tmp_path / "resumed").read_bytes() == (tmp_path / "whole").read_bytes()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["resumed", "whole"]
    assert safetensors.torch.load_file(tmp_path / "whole").keys() == safetensors.torch.load_file(SHIPPED).keys()


def test_pretraining_downloads_nothing_unasked(lungrecon, tmp_path):
    assert "--download" in lungrecon("pretrain", "--weights", tmp_path / "none", "-o", tmp_path / "w", status=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("gains", [(1, 1, 1), (0.4, 0.4, 0.4), (1.1, 0.9, 0.7), (0.85, 0.85, 1.15)])
def test_the_shipped_network_reads_a_look_that_it_never_met_under_any_exposure_and_white_balance(case, gains):
    """The phantom's frames come from another renderer than the pictures that it learned from."""
    scope = read_scope(case / "scope.yaml")
    for name in ("000", "005"):
        frame = cv2.multiply(read_frame(case / f"frames/{name}.jpg"), (*gains, 0))
        mask = on_canvas(frame, read_mask(case / f"masks/{name}.png", frame), scope).mask
        found = shipped_predictor().predict(on_canvas(frame, None, scope))
        lung, wall = on_grid((mask > 0) & (mask < 4)) == 1, on_grid(mask == 0) == 1
        assert ((found.probabilities[..., 1] > 0.5) == lung)[lung | wall].mean() > 0.96
        assert np.median(found.log_depth[wall]) > np.median(found.log_depth[lung])
        assert found.ribbed[wall].mean() > 0.5 and found.doubt[lung | wall].mean() < 0.2


def test_a_card_that_cannot_compute_is_passed_over(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    assert not training._cuda_works.__wrapped__()

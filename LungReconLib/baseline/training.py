"""The published method's networks for one patient: training, use and storage."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from LungReconLib.baseline.augmentation import bent_contours, bent_frames, real_frames, strip_of
from LungReconLib.baseline.contours import Sampling, pooled, simulate
from LungReconLib.baseline.losses import ShapeLoss
from LungReconLib.baseline.networks import Regressor, Translator, colour_features, contour_features
from LungReconLib.baseline.observation import Observation
from LungReconLib.baseline.virtual_learning import train_regressor, train_translator
from LungReconLib.core.camera import Scope
from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array
from LungReconLib.core.mesh import Mesh
from LungReconLib.core.progress import Progress
from LungReconLib.core.settings import Settings
from LungReconLib.networks.training import History, Machine
from LungReconLib.networks.weights import bundle, load_weights, weights_of


@dataclass(frozen=True)
class PaperNetworks:
    translator: Translator | None  # None where Canny edges stand in for the VAE
    regressor: Regressor

    def parameters_for(self, observation: Observation, vertices: Array) -> Array:
        """The camera numbers and ω, scaled to [-1, 1]."""

        def batch(picture: Array) -> torch.Tensor:
            return torch.as_tensor(picture)[None]

        visible = batch(pooled(observation.visible))
        with torch.inference_mode():
            if self.translator is None:
                picture = batch(observation.contour()) / 255
            elif observation.lung is None:
                picture = self.translator(None, colour_features(batch(pooled(observation.colour)), visible))[
                    0
                ].sigmoid()
            else:
                picture = self.translator(contour_features(batch(observation.contour()), visible), None)[0].sigmoid()
            return self.regressor(picture, torch.as_tensor(vertices, dtype=torch.float32))[0].double().numpy()

    def to_bytes(self) -> bytes:
        return weights_of(bundle(vars(self)))

    @classmethod
    def from_bytes(cls, content: bytes, translates: bool) -> "PaperNetworks":
        networks = cls(Translator() if translates else None, Regressor())
        load_weights(bundle(vars(networks)), content)
        return networks


def train_networks(
    mesh: Mesh,
    displacement: Array,
    sampling: Sampling,
    pinhole: Scope,
    examples: Sequence[Observation],
    settings: Settings,
    progress: Progress,
) -> tuple[PaperNetworks, dict[str, History]]:
    """Returns the networks, on the CPU, and their losses over the training."""
    rng, machine = np.random.default_rng(settings.seed), Machine.fastest()
    torch.manual_seed(settings.seed)
    simulated = simulate(mesh, displacement, sampling, pinhole, settings.pictures, rng, progress)
    contours, translator, histories = bent_contours(simulated, rng), None, {}
    if settings.translation == "vae":
        strips = [strip for example in examples if (strip := strip_of(example)) is not None]
        if examples and not strips:
            raise InputError("no example's mask shows the lung's edge against the chest wall. Give examples that do.")
        frames = [bent_frames(simulated, strips, rng), real_frames(examples)] if examples else []
        translator, pictures, histories["VAE"] = train_translator(contours, frames, machine, progress)
    else:
        pictures = machine.tensor(contours.inputs).flatten(1).to(machine.dtype) / 255
    loss = ShapeLoss(mesh.vertices, displacement, sampling, pinhole, machine.device)
    regressor, histories["CNN"] = train_regressor(pictures, simulated.parameters, loss, machine, progress)
    return PaperNetworks(translator.cpu() if translator else None, regressor.cpu()), histories

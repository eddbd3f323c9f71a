"""Networks as safetensors."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import nn


def weights_of(network: nn.Module, half: bool = False) -> bytes:
    state = network.state_dict().items()
    return safetensors.torch.save({name: (x.half() if half and x.dim() > 1 else x).contiguous() for name, x in state})


def load_weights(network: nn.Module, content: bytes) -> None:
    """Makes it ready for use."""
    network.eval().load_state_dict(safetensors.torch.load(content))


def holds_segmentation(path: Path) -> bool:
    try:
        return "decoder.head.weight" in safetensors.torch.load_file(path)
    except safetensors.SafetensorError:
        return False


def bundle(networks: Mapping[str, nn.Module | None]) -> nn.Module:
    return nn.ModuleDict({name: network for name, network in networks.items() if network})

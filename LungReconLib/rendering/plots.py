"""Plots of training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from LungReconLib import PROGRAM
from LungReconLib.core.files import replacing

_UNITS = {
    ("VAE", "reconstruction"): "nats per picture",
    ("VAE", "KL divergence"): "nats per picture",
    ("CNN", "reconstruction"): "mm, in clip coordinates",
    ("CNN", "parameters"): "mean square, of the half range",
}


def plot_losses(histories: Mapping[str, Sequence[Mapping[str, float]]], path: Path) -> None:
    figure = Figure((9, 3 * len(histories)))
    figure.subplots_adjust(0.08, 0.16 / len(histories), 0.98, 1 - 0.1 / len(histories), 0.25, 0.45)
    for row, (network, history) in zip(figure.subplots(len(histories), 2, squeeze=False), histories.items()):
        for axes, name in zip(row, (name for name in history[0] if name != "step")):
            axes.plot([entry["step"] for entry in history], [entry[name] for entry in history])
            axes.set(title=f"{network}: {name}", xlabel="step", ylabel=_UNITS[network, name], ylim=(0, None))
    with replacing(path) as aside:
        figure.savefig(aside, dpi=90, metadata={"Software": PROGRAM})


def is_our_plot(path: Path) -> bool:
    with path.open("rb") as file:
        return b"Software\0lungrecon " in file.read(256)

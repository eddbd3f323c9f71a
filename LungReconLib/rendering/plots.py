"""Plots of training and of evaluation."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from LungReconLib import PROGRAM
from LungReconLib.core.files import replacing

_UNITS = {
    ("VAE", "reconstruction"): "nats per picture",
    ("VAE", "KL divergence"): "nats per picture",
    ("CNN", "reconstruction"): "mm, in clip coordinates",
    ("CNN", "parameters"): "mean square, of the half range",
    ("Segmentation network", "outline"): "nats per pixel",
    ("Segmentation network", "depth"): "mean error of log depth",
}


def plot_losses(histories: Mapping[str, Sequence[Mapping[str, float]]], path: Path) -> None:
    rows = max(len(histories), 1)
    figure = Figure((9, 3 * rows))
    figure.subplots_adjust(0.08, 0.16 / rows, 0.98, 1 - 0.1 / rows, 0.25, 0.45)
    if not histories:
        figure.text(0.5, 0.5, "No network was trained, because no example frames were given.", ha="center")
    for row, (network, history) in zip(figure.subplots(rows, 2, squeeze=False) if histories else (), histories.items()):
        for axes, name in zip(row, (name for name in history[0] if (network, name) in _UNITS)):
            axes.plot([entry["step"] for entry in history], [entry[name] for entry in history])
            axes.set(title=f"{network}: {name}", xlabel="step", ylabel=_UNITS[network, name], ylim=(0, None))
    with replacing(path) as aside:
        figure.savefig(aside, dpi=90, metadata={"Software": PROGRAM})


def is_our_plot(path: Path) -> bool:
    with path.open("rb") as file:
        return b"Software\0lungrecon " in file.read(256)


def plot_errors(errors: Mapping[str, Sequence[float]], title: str) -> bytes:
    """A PNG of each method's errors, frame by frame, with their median and quartiles."""
    figure = Figure((6.5, 0.9 + 0.5 * len(errors)), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    for row, values in enumerate(errors.values()):
        axes.plot(values, row + rng.uniform(-0.18, 0.18, len(values)), ".", alpha=0.45, color="#2a6fb0")
        if len(values):
            low, middle, high = np.percentile(values, [25, 50, 75])
            axes.plot([low, high], [row + 0.3] * 2, color="black")
            axes.plot(middle, row + 0.3, "|", color="black", markersize=10, markeredgewidth=2)
    axes.set(xlabel=title, yticks=range(len(errors)), yticklabels=list(errors), ylim=(len(errors) - 0.4, -0.5))
    axes.set_xlim(left=0)
    figure.savefig(content := io.BytesIO(), dpi=100, metadata={"Software": PROGRAM})
    return content.getvalue()

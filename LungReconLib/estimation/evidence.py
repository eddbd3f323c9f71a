"""What a picture shows, in the form that the fit compares with: edges, regions and depth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy import ndimage

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, smoothstep, unit
from LungReconLib.core.roles import IGNORED, LOBE_LABELS, OUTSIDE_FIELD, WALL
from LungReconLib.networks.prediction import Prediction
from LungReconLib.perception.stereo_depth import StereoDepth
from LungReconLib.scope.canvas import GRID, Picture, fissures_of, on_grid

# Sets of labels, as bits.
WALL_BIT = 1 << WALL
ANY_LOBE = sum(1 << label for label in LOBE_LABELS.values())
_UNMEASURED = 0.15  # the error of a depth, as a share of it


@dataclass(frozen=True)
class Edges:
    rays: Array  # (n, 2): x/z and y/z
    normals: Array
    sides: Array  # (n, 2): what may lie behind the normal, and ahead of it
    lengths: Array  # of edge that each point stands for, less for doubtful ones

    @property
    def on_outline(self) -> Array:
        """The others lie on fissures."""
        return self.sides[:, 1] == WALL_BIT


@dataclass(frozen=True)
class Evidence:
    """Maps are of the grid's size."""

    grid: Scope
    shown: Array  # tissue, clear of instruments and of the field's rim
    clear: Array  # a pixel further in, where an edge can be told
    lung: Array  # its chance
    fissure: Array
    labels: Array  # the bits of what may be at each pixel; 0 where nothing is shown
    log_depth: Array
    spread: Array
    edges: Edges
    rim: Edges  # of what is shown, where it crosses the lung
    lobes_known: bool
    unfamiliar: float  # the probability that the tissue is not a wide view of a chest
    # If stereo has measured the depth, which is then in mm: the error that all inverse depths share, in 1/mm.
    offset_sigma: float | None = None


def evidence_from(picture: Picture, prediction: Prediction, lobes: Sequence[str]) -> Evidence:
    """A mask that names the lobes takes the place of the network's fissures.

    A fissure says nothing about a lung whose `lobes` are not told apart.
    """
    grid, mask = picture.pinhole.resized(*GRID), picture.mask
    field = on_grid(picture.field) == 1
    wall, lung, instrument = prediction.probabilities.transpose(2, 0, 1)
    fissure, which = prediction.fissure * (len(lobes) > 1), np.full(field.shape, ANY_LOBE)
    lobes_known = mask is not None and set(np.unique(mask)) <= {
        WALL,
        IGNORED,
        OUTSIDE_FIELD,
        *map(LOBE_LABELS.get, lobes),
    }
    if mask is not None and lobes_known:
        fissure = on_grid(fissures_of(mask, 2))
        shares = [on_grid(mask == label) for label in LOBE_LABELS.values()]
        which = 1 << np.array(list(LOBE_LABELS.values()))[np.argmax(shares, axis=0)]
    shown = field & (cv2.dilate(np.ascontiguousarray(instrument), None) < 0.4)
    lung = (lung + 1e-4) / (lung + wall + 2e-4)
    labels = np.where(shown, np.where(lung > 0.5, which, WALL_BIT), 0).astype(np.uint8)
    fissure = fissure * shown
    clear = cv2.erode(shown.view(np.uint8), None, borderValue=0) > 0
    edges, rim = _edges(grid, clear, lung, fissure, labels), _rim(grid, clear, lung)
    depth, unfamiliar = (
        (prediction.log_depth, prediction.spread),
        float(prediction.unfamiliar[shown].sum() / (shown.sum() + 1)),
    )
    return Evidence(grid, shown, clear, lung, fissure, labels, *depth, edges, rim, lobes_known, unfamiliar)


def with_stereo(evidence: Evidence, depth: StereoDepth) -> Evidence:
    """As it was, if too little is measured. Elsewhere the network's depth stays, at the measured size and in doubt."""
    inverses, sigmas = depth.inverse_depths(evidence.grid.back_projected(evidence.grid.pixels(), 1.0))
    measured = evidence.shown & (sigmas < _UNMEASURED * inverses)
    if measured.sum() <= depth.config.least_measured * evidence.shown.sum():
        return evidence
    log_depth = -np.log(inverses)
    guessed = evidence.log_depth + np.median((log_depth - evidence.log_depth)[measured])
    log_depth, spread = np.where(
        measured, [log_depth, sigmas / inverses], [guessed, 0 * guessed + 2 * _UNMEASURED]
    ).astype(np.float32)
    return replace(evidence, log_depth=log_depth, spread=spread, offset_sigma=depth.offset_sigma)


def joined_edges(first: Edges, second: Edges) -> Edges:
    return Edges(*map(np.concatenate, zip(vars(first).values(), vars(second).values())))


def _rim(grid: Scope, clear: Array, lung: Array) -> Edges:
    pixels, normals, _ = _outline(np.pad(clear, 1).astype(np.float32))
    x, y = np.rint(pixels - 1 - normals).astype(int).clip(0, np.array(clear.shape[::-1]) - 1).T
    kept, focal = (lung[y, x] > 0.5) & (np.arange(len(x)) % 2 == 0), grid.matrix.diagonal()[:2]
    rays = (pixels[kept] - 1 - grid.matrix[:2, 2]) / focal
    return Edges(rays, unit(normals[kept] * focal), np.full((len(rays), 2), ANY_LOBE, np.uint8), np.zeros(len(rays)))


def _edges(grid: Scope, clear: Array, lung: Array, fissure: Array, labels: Array) -> Edges:
    outline, ridges = _outline(lung), _ridges(fissure)
    pixels, normals, strengths = (np.concatenate(pair) for pair in zip(outline, ridges))
    is_fissure = np.arange(len(pixels)) >= len(outline[0])

    def at(values: Array, offset: float) -> Array:
        x, y = np.rint(pixels + offset * normals).astype(int).clip(0, np.array(labels.shape[::-1]) - 1).T
        return values[y, x]

    behind, ahead = (np.where((x := at(labels, offset)) & ANY_LOBE, x, ANY_LOBE) for offset in (-1.2, 1.2))
    alike = is_fissure & (behind == ahead)
    sides = np.column_stack([behind, np.where(is_fissure, ahead, WALL_BIT)])
    sides[alike] = ANY_LOBE
    kept = at(clear, 0) & (strengths > 0.05) & (~is_fissure | (at(lung, 0) > 0.5))
    focal = grid.matrix.diagonal()[:2]
    lengths = strengths * np.linalg.norm(normals[:, ::-1] / focal, axis=1)
    rays = (pixels - grid.matrix[:2, 2]) / focal
    return Edges(rays[kept], unit(normals * focal)[kept], sides[kept].astype(np.uint8), lengths[kept])


def _outline(lung: Array) -> tuple[Array, Array, Array]:
    """Where the lung's chance crosses one half between two pixels. A vague crossing counts for less."""
    smooth = cv2.GaussianBlur(lung, (0, 0), 0.8)
    slopes = np.dstack([cv2.Sobel(smooth, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1))])
    found = []
    for dx, dy in ((1, 0), (0, 1)):
        first, second = lung[: lung.shape[0] - dy, : lung.shape[1] - dx], lung[dy:, dx:]
        y, x = np.nonzero((first > 0.5) != (second > 0.5))
        along = (0.5 - first[y, x]) / (second[y, x] - first[y, x])
        slope = (slopes[y, x] + slopes[y + dy, x + dx]) / 2
        sharpness = smoothstep(np.linalg.norm(slope, axis=1), 0.05, 0.28) / np.abs(unit(slope)).sum(axis=1).clip(1)
        found.append((np.column_stack([x + dx * along, y + dy * along]), -unit(slope), sharpness))
    pixels, normals, strengths = map(np.concatenate, zip(*found))
    return pixels, normals, strengths


def _ridges(fissure: Array) -> tuple[Array, Array, Array]:
    """The crest of each line, to a fraction of a pixel."""
    smooth = cv2.GaussianBlur(fissure, (0, 0), 0.9)
    y, x = np.nonzero(smooth > 0.04)
    xx, xy, yy = (cv2.Sobel(smooth, cv2.CV_32F, *order)[y, x] for order in ((2, 0), (1, 1), (0, 2)))
    angle = np.arctan2(-2 * xy, yy - xx) / 2
    pixels, normals, here = np.column_stack([x, y]), np.column_stack([np.cos(angle), np.sin(angle)]), smooth[y, x]
    behind, ahead = (ndimage.map_coordinates(smooth, (pixels + step).T[::-1], order=1) for step in (-normals, normals))
    crest = (here >= behind) & (here > ahead)
    offsets = (ahead - behind)[crest] / (4 * here - 2 * (ahead + behind))[crest]
    return pixels[crest] + offsets[:, None] * normals[crest], normals[crest], smoothstep(here[crest], 0.03, 0.25)

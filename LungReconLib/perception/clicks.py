"""The automatic outline, corrected by a few clicks.

Three opinions are added. Each click claims the likely segments around it that hold no click of another kind. Each
place goes with the clicks that it resembles, in colour and in the segments that it belongs to. And the segmentation
network has its say, except on tissue that it does not know or on which a click has proved it wrong.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import CLICK_LABELS, LOBE_LABELS, WALL, Click, is_lung
from LungReconLib.networks.prediction import Predictor
from LungReconLib.perception.automatic import predicted, scores_of, unfamiliarity
from LungReconLib.perception.outline import LABELS, mask_from
from LungReconLib.perception.segments import GRID, Parsed, Segments, cells_of

MOST_CLICKS = 200
_WALL_CLAIM, _WALL_LEAD = 0.35, 0.3
_NETWORK_WEIGHT = 1.5
_UNNAMED_LEAD, _LEAST_UNNAMED = 0.2, 0.15  # of lung that no named click claims, and its least share of the lung
_LEAST_FISSURE = 15.0  # pixels of the network's grid
_SURE_CELLS = 2.0  # around a click, which is right whatever the networks say
_MOST_PROMPTS = 8  # of the latest clicks, that are set against the other kinds


class Clicker:
    """Keeps what it has worked out of the frame, so that a further click is quick."""

    def __init__(self, parsed: Parsed, predictor: Predictor) -> None:
        prediction = predicted(parsed, predictor)
        self._automatic = scores_of(parsed, prediction)
        self._familiar = 1 - unfamiliarity(parsed, prediction)
        self._shows_fissure = (prediction.fissure * prediction.probabilities[..., 1]).sum() > _LEAST_FISSURE
        self.parsed, lattice = parsed, parsed.lattice
        self._around: dict[tuple[float, ...], Segments] = {}
        self._memberships = unit(lattice.chances.T * (lattice.trust / lattice.areas**0.25) + np.float32(1e-4))
        self._colours, some = parsed.colours(GRID), np.flatnonzero(parsed.shown)[::53]
        self._usual = [distances[some].mean() + 1e-6 for distances in self._distances(some)]

    def mask(self, clicks: Sequence[Click]) -> Array:
        points, values = self._checked(clicks)
        labels = sorted({*LABELS, *values.tolist()})
        kinds, cells = values[:, None] == labels, cells_of(points)
        claims = self._claims(points, values)
        likeness = self._likeness(cells, kinds)
        scores = likeness + [claims[own].max(axis=0, initial=0) for own in kinds.T]
        # In a fissure the lobes share the vote, and no wall shows there.
        lobes, unnamed = is_lung(np.array(labels)), labels.index(LOBE_LABELS["lung"])
        lung = likeness[lobes].sum(axis=0) + (scores - likeness)[lobes].sum(axis=0).clip(0, 1)
        wall, ignored, automatic_lung = self._network_scores(cells, values, claims)
        lung, scores[0], scores[-1] = lung + automatic_lung, scores[0] + wall, scores[-1] + ignored
        # A lobe that was not clicked must not get its neighbour's name, but a sliver of one that was should.
        if not kinds[:, unnamed].any():
            if lobes.sum() == 2 and self._shows_fissure:  # with no rival, one lobe's click may claim the whole lung
                scores[lobes] = likeness[lobes] - 0.3
            inside = (lung > np.maximum(scores[0], scores[-1])) & self.parsed.shown
            unclaimed = inside & (scores[lobes].max(axis=0) < _UNNAMED_LEAD)
            scores[unnamed] = _UNNAMED_LEAD if unclaimed.sum() >= _LEAST_UNNAMED * inside.sum() else -1
        scores[lobes] += lung - scores[lobes].max(axis=0)
        places = np.indices((GRID, GRID))[::-1].reshape(2, -1).T + 0.5
        scores += 3 * kinds.T @ np.exp(-cdist(points * GRID, places, "sqeuclidean") / (2 * _SURE_CELLS**2))
        return mask_from(self.parsed, scores, labels, points)

    def _network_scores(self, cells: Array, values: Array, claims: Array) -> Array:
        """For the `LABELS`. Where the network has no say, what no click reaches is wall."""
        classes = np.where(is_lung(values), 2, values != WALL)
        wrong = (1 - 2 * self._automatic[classes, cells]).clip(0)
        reach = np.maximum(claims / np.where(values == WALL, _WALL_CLAIM, 1)[:, None], self._kernel(cells).T)
        say = self._familiar * (1 - (np.sqrt(wrong)[:, None] * (1.5 * reach).clip(0, 1)).max(axis=0))
        return _NETWORK_WEIGHT * say * self._automatic + (1 - say) * np.array([[_WALL_LEAD], [0], [0]])

    def _checked(self, clicks: Sequence[Click]) -> tuple[Array, Array]:
        height, width = self.parsed.field.shape
        if not 0 < len(clicks) <= MOST_CLICKS:
            raise InputError(f"there are {len(clicks)} clicks. Give from 1 to {MOST_CLICKS}.")
        for role, x, y in clicks:
            if not (-0.5 <= x < width - 0.5 and -0.5 <= y < height - 0.5):
                raise InputError(f"the click {role}:{x:g},{y:g} is outside the frame of {width}×{height}. Correct it.")
        # A click on the black border says what the field says already.
        inside = [click for click in clicks if self.parsed.field[round(click.y), round(click.x)]]
        if not inside:
            raise InputError("no click lies in the scope's field. Click on the lung; X counts from the left, Y down.")
        pixels = np.array([(click.x, click.y) for click in inside])
        return self.parsed.shares(pixels), np.array([CLICK_LABELS[click.role] for click in inside])

    def _distances(self, cells: Array) -> tuple[Array, Array]:
        return 1 - self._memberships @ self._memberships[cells].T, cdist(self._colours, self._colours[cells])

    def _kernel(self, cells: Array) -> Array:
        return np.exp(-np.sum([x / usual for x, usual in zip(self._distances(cells), self._usual)], axis=0))

    def _likeness(self, cells: Array, kinds: Array) -> Array:
        """A Gaussian process through the clicks, for each kind."""
        kernel = self._kernel(cells)
        return (kernel @ np.linalg.solve(kernel[cells] + 0.05 * np.eye(len(cells)), kinds)).T

    def _claims(self, points: Array, values: Array) -> Array:
        """(clicks, GRID²): the mean of the segments around each click, by how well they explain all the clicks."""
        for point in points:
            if tuple(point) not in self._around:
                self._around[tuple(point)] = self.parsed.segments(point[None, None], np.ones((1, 1)))
        found = sum((self._around[tuple(point)] for point in points), self._prompted(points, values))
        found += self.parsed.lattice
        held, claims = found.chances[:, cells_of(points)], np.empty((len(points), GRID**2), np.float32)
        for value in np.unique(values):
            own = values == value
            weights = found.trust * (1 - 0.98 * held[:, ~own]).prod(axis=1)
            if value != WALL:  # several clicks in a small segment are no accident
                surprise = np.sqrt(0.5 / found.areas)
                gain = np.log1p(held[:, own] * surprise[:, None]).sum(axis=1) - np.log1p(surprise)
                weights = weights * np.exp(gain - gain.max())
            shares = weights[:, None] * held[:, own] ** 2
            shares = (shares / (shares.sum(axis=0) + 1e-30)).astype(np.float32)
            claims[own] = (_WALL_CLAIM if value == WALL else 1) * shares.T @ found.chances
        return claims

    def _prompted(self, points: Array, values: Array) -> Segments:
        """SAM's answers to all the clicks of each kind, and to single ones against the other kinds."""
        labels = np.unique(values)
        found = self.parsed.segments(np.tile(points, (len(labels), 1, 1)), labels[:, None] == values, several=False)
        latest = np.flatnonzero(values != WALL)[-_MOST_PROMPTS:]
        for value in np.unique(values[latest]):
            others = points[values != value]
            prompts = np.array([[point, *others] for point in points[latest[values[latest] == value]]])
            found += self.parsed.segments(prompts, np.eye(1, prompts.shape[1]).repeat(len(prompts), 0), several=False)
        return found

"""What surfaces are made of: a ground colour under layers of patterns. Every picture draws its own at random."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from LungReconLib.core.geometry import Array
from LungReconLib.simulation.patterns import FEATURES, SIZE, Patterns
from LungReconLib.simulation.sampling import Rng, log_uniform, random_colour, sometimes

_EVERYWHERE = -9.0
_OPACITY = 10  # its place in a layer's row


class Placement(NamedTuple):
    """Of a pattern on a surface."""

    size_mm: float
    angle: float
    offset: Array  # in texels
    stretch: float = 1.0


class Material:
    def __init__(self, ground: Array, patterns: Patterns, rng: Rng) -> None:
        self.ground, self.patterns, self.rng = ground, patterns, rng
        self.gloss, self.shininess = rng.uniform(0.2, 1.6), log_uniform(rng, 0.5, 2)
        self.regions_mm = log_uniform(rng, 15, 70)  # the size of the regions in which a layer shows
        self.layers: list[list[float]] = []

    def placed(self, smallest_mm: float, largest_mm: float, angle: float | None = None) -> Placement:
        rng = self.rng
        angle, stretch = rng.uniform(0, 2 * np.pi) if angle is None else angle, np.exp(rng.normal(0, 0.15))
        return Placement(log_uniform(rng, smallest_mm, largest_mm), angle, rng.uniform(0, SIZE, 2), stretch)

    def add(
        self,
        pattern: str | int,
        place: Placement,
        colour: Array,
        opacity: float,
        ramp: tuple[float, float] = (0, 1),
        relief_mm: float = 0.0,
        patchy: float = 0.0,
    ) -> None:
        """The colour comes in as the pattern rises along the ramp. With the chance `patchy`, only in some regions.

        With a negative opacity, the colour tints what is there instead of covering it.
        """
        rng, texels = self.rng, SIZE / FEATURES / place.size_mm
        if not opacity and not relief_mm:
            return
        index = self.patterns.pick(pattern, rng) if isinstance(pattern, str) else pattern
        cos, sin = texels * np.cos(place.angle), texels * np.sin(place.angle)
        mapping = [cos / place.stretch, sin / place.stretch, -sin, cos, *place.offset, np.log2(texels)]
        region: list[Any] = [rng.integers(4), rng.uniform(0.3, 0.6) if rng.random() < patchy else _EVERYWHERE]
        self.layers.append([index, *mapping, ramp[0], 1 / (ramp[1] - ramp[0]), opacity, *colour, *region, relief_mm])

    def patches(self, colour: Array, opacity: float, place: Placement, level: float, relief_mm: float = 0.0) -> None:
        """With sharp or vague borders. The higher the level, from 0.4 to 0.8, the fewer."""
        softness = log_uniform(self.rng, 0.035, 0.3)
        self.add("clouds", place, colour, opacity, (level - softness, level + softness), relief_mm)

    def akin(self, spread: float = 0.2) -> Array:
        return self.ground * np.exp(self.rng.normal(-0.1, 2 * spread) + self.rng.normal(0, 0.7 * spread, 3))

    def grain(self) -> None:
        """Mottling, and the roughness that breaks a highlight into glints."""
        rng = self.rng
        for place in (self.placed(4, 14), self.placed(1, 4)):
            relief, shade = place.size_mm * log_uniform(rng, 0.02, 0.2), np.exp(rng.normal(0, [0.05, 0.12, 0.12]))
            self.add("clouds", place, shade * rng.choice([0.35, 2.2]), -rng.uniform(0.05, 0.6), (0.1, 0.9), relief)

    def veil(self, showing: float) -> None:
        """Only this share is left of every layer so far."""
        for layer in self.layers:
            layer[_OPACITY] *= showing
            layer[-1] *= showing

    def bloodied(self, chance: float) -> None:
        if self.rng.random() < chance:
            self.patches(_blood(self.rng), self.rng.uniform(0.5, 1), self.placed(5, 40), self.rng.uniform(0.62, 0.85))

    def vessels(self, chance: float, opacity: float, sizes_mm: tuple[float, float], angle: float | None = None) -> None:
        if (rng := self.rng).random() < chance:
            colour = _blood(rng) * 1.5 if rng.random() < 0.8 else random_colour(rng, (-0.3, -0.05), (0.3, 0.6), 0.3) / 2
            place = self.placed(*sizes_mm, angle)
            self.add(
                "vessels",
                place,
                colour,
                opacity * rng.uniform(0.6, 1),
                (0.0, rng.uniform(0.4, 0.8)),
                rng.uniform(0, 0.1),
                0.5,
            )


def _blood(rng: Rng) -> Array:
    return random_colour(rng, (-0.03, 0.015), (0.7, 0.95), 0.6) * rng.uniform(0.25, 0.7)


def _fat(rng: Rng) -> Array:
    return random_colour(rng, (0.045, 0.125), (0.35, 0.75), 0.7)


def _white(rng: Rng) -> Array:
    """Of bone, tendon and fascia: cream to bluish."""
    return random_colour(rng, (-0.35, -0.05) if rng.random() < 0.35 else (-0.03, 0.11), (0.05, 0.3), 0.65)


def _flesh(rng: Rng) -> Array:
    return random_colour(rng, (-0.055, 0.04), (0.28, 0.72), 0.5)


def lung(patterns: Patterns, rng: Rng) -> Material:
    """Pink to purple and grey. A child's is plain, and a smoker's has soot in a net or in specks."""
    hues = (-0.045, 0.04) if rng.random() < 0.62 else (-0.14, 0.0) if rng.random() < 0.9 else (-0.3, 0.09)
    x = Material(random_colour(rng, hues, (0.15, 0.68), 0.55), patterns, rng)
    lobules, way = x.placed(2, 15), rng.integers(len(patterns.by_kind["net"]))
    net, tone, dome = (patterns.by_kind[kind][way] for kind in ("net", "tone", "dome"))
    airless = random_colour(rng, (-0.14, 0.0), (0.3, 0.65), 0.6) * rng.uniform(0.2, 0.6)
    aired, soot = random_colour(rng, (-0.04, 0.07), (0.15, 0.45), 0.8), random_colour(rng, (0.55, 0.95), (0, 0.5), 0.4)
    soot *= log_uniform(rng, 0.03, 0.4)
    x.patches(x.akin(0.15), rng.random(), x.placed(10, 50), 0.5)
    if rng.random() < 0.45:
        other = airless if rng.random() < 0.7 else aired
        if rng.random() < 0.65:
            x.patches(other, rng.uniform(0.5, 1), x.placed(12, 70), rng.uniform(0.45, 0.65), -rng.uniform(0, 1))
        else:  # lobule by lobule
            x.add(tone, lobules, other, rng.uniform(0.4, 1), (0.2, 0.6), -0.2, 0.8)
    x.add(tone, lobules, x.akin(0.12), sometimes(rng, 0.5, 0.7))
    x.add(dome, lobules, x.ground, 0, relief_mm=lobules.size_mm * sometimes(rng, 0.5, 0.06), patchy=0.6)
    if rng.random() < 0.7:
        line = (soot, x.ground * 0.4, _blood(rng), aired)[rng.choice(4, p=[0.63, 0.27, 0.03, 0.07])]
        x.add(net, lobules, line, rng.uniform(0.2, 1), (rng.uniform(0.05, 0.4), rng.uniform(0.5, 0.9)), patchy=0.7)
    if rng.random() < 0.2:  # a finer, winding net
        x.add(patterns.by_kind["vessels"][-1], x.placed(2, 9), soot, rng.uniform(0.3, 0.9), (0.1, 0.7), patchy=0.5)
    if rng.random() < 0.5:
        x.add("speckle", x.placed(1.5, 10), soot, rng.uniform(0.3, 1), (rng.uniform(0.3, 0.55), 0.85), patchy=0.6)
    if rng.random() < 0.55:
        place = x.placed(4, 30)
        depth = -place.size_mm * rng.uniform(0.01, 0.08)
        x.add("wrinkles", place, x.ground**1.3 * 0.5, rng.uniform(0, 0.6), (0.1, 1), depth, 0.75)
    if rng.random() < 0.12:  # scars and fibrin
        x.patches(_white(rng), rng.uniform(0.3, 0.8), x.placed(8, 40), rng.uniform(0.65, 0.8))
    x.vessels(0.08, 0.4, (1, 3))
    x.bloodied(0.2)
    x.grain()
    return x


def ribbed_wall(patterns: Patterns, rng: Rng) -> Material:
    """Muscle and fascia, with ribs, fat and vessels that run along the first coordinate."""
    x = Material((_flesh(rng), _white(rng) * 0.7, _fat(rng) * 0.8)[rng.choice(3, p=[0.76, 0.14, 0.1])], patterns, rng)
    ribs, bands, fat = x.placed(12, 32, rng.normal(0, 0.08)), patterns.pick("bands", rng), _fat(rng)
    x.patches(x.akin(), rng.random(), x.placed(10, 50), 0.5)
    fibres = _white(rng) if rng.random() < 0.5 else x.ground * 0.35
    slant = rng.normal(0, 0.15) if rng.random() < 0.4 else rng.uniform(0, np.pi)
    x.add("fibres", x.placed(2, 14, slant), fibres, sometimes(rng, 0.85, 0.9), (0.35, 0.8), rng.uniform(0, 0.6), 0.5)
    bone = (_white(rng), fat, x.akin())[rng.choice(3, p=[0.55, 0.25, 0.2])]
    level, softness = rng.uniform(0.4, 0.75), log_uniform(rng, 0.05, 0.4)
    x.add(bands, ribs, np.full(3, 0.3), -sometimes(rng, 0.6, 0.8), (0.7, 0), -sometimes(rng, 0.8, 5))
    x.add(bands, ribs, bone, min(rng.uniform(0.1, 1.3), 1), (level - softness, level + softness), patchy=0.25)
    for colour, chance, low in ((fat, 0.5, 0.65), (_blood(rng), 0.25, 0.85), (_white(rng), 0.2, 0.75)):
        if rng.random() < chance:  # a streak beside each rib
            beside = ribs._replace(offset=ribs.offset + np.array([0, rng.uniform(0.2, 0.8) * SIZE / FEATURES]))
            x.add(bands, beside, colour, rng.uniform(0.4, 1), (low, 0.93), patchy=0.6)
    if rng.random() < 0.55:
        place = x.placed(6, 40, 0)._replace(stretch=log_uniform(rng, 1, 5))
        x.patches(fat, rng.uniform(0.5, 1), place, rng.uniform(0.45, 0.7), sometimes(rng, 0.5, 1))
    if rng.random() < 0.25:  # a thick or inflamed pleura hides what lies under it
        x.veil(rng.uniform(0.1, 0.6))
    if rng.random() < 0.15:  # plaques and nodules
        x.add("speckle", x.placed(5, 25), _white(rng), rng.random(), (0.5, 0.8), rng.uniform(0, 0.8), 0.7)
    x.vessels(0.8, 1, (2, 12), rng.normal(0, 0.4))
    x.vessels(0.6, 0.8, (1, 3.5))
    x.bloodied(0.25)
    x.grain()
    return x


def diaphragm(patterns: Patterns, rng: Rng) -> Material:
    """A smooth dome, as pink as lung can be, of muscle that ends in a white tendon."""
    x = Material(random_colour(rng, (-0.08, 0.04), (0.25, 0.7), 0.55), patterns, rng)
    x.patches(x.akin(0.12), rng.random(), x.placed(15, 60), 0.5)
    way, colour = rng.uniform(0, np.pi), x.ground * 0.45 if rng.random() < 0.6 else _white(rng)
    x.add("fibres", x.placed(3, 25, way), colour, log_uniform(rng, 0.1, 0.7), (0.35, 0.8), rng.uniform(0, 0.5), 0.4)
    tendon = x.placed(25, 70, way)._replace(stretch=log_uniform(rng, 1, 4))
    x.patches(_white(rng), sometimes(rng, 0.6, 1), tendon, rng.uniform(0.5, 0.7))
    x.patches(_fat(rng), sometimes(rng, 0.3, 1), x.placed(15, 50), rng.uniform(0.6, 0.75))
    x.vessels(0.5, 0.8, (2, 10))
    x.vessels(0.5, 0.7, (1, 3.5))
    x.bloodied(0.2)
    x.grain()
    return x


def mediastinum(patterns: Patterns, rng: Rng) -> Material:
    """Pericardium and great vessels, under fat and a pleura that is rich in vessels."""
    x = Material((_white(rng) * rng.uniform(0.4, 1), _flesh(rng), _fat(rng))[rng.integers(3)], patterns, rng)
    vein = random_colour(rng, (0.62, 0.9), (0.15, 0.45), 0.5) * 0.6
    for colour in (_flesh(rng), vein, _fat(rng)):
        place = x.placed(12, 60)._replace(stretch=log_uniform(rng, 1, 4))
        x.patches(colour, sometimes(rng, 0.8, 1.2), place, rng.uniform(0.48, 0.68), sometimes(rng, 0.5, 2))
    x.add("fibres", x.placed(2, 14), _white(rng), sometimes(rng, 0.5, 0.8), (0.45, 0.8), rng.uniform(0, 0.4), 0.8)
    x.vessels(0.85, 1, (2.5, 10))
    x.vessels(0.5, 0.8, (1, 3.5))
    x.bloodied(0.3)
    x.grain()
    return x


def fat(patterns: Patterns, rng: Rng) -> Material:
    x = Material(_fat(rng) ** rng.uniform(0.7, 1), patterns, rng)
    lobules = x.placed(2, 10)
    x.add("dome", lobules, x.ground**1.6 * 0.6, rng.uniform(0, 0.6), (0.6, 0), -lobules.size_mm * rng.uniform(0, 0.15))
    x.patches(_flesh(rng), sometimes(rng, 0.6, 0.7), x.placed(8, 40), 0.6)
    x.vessels(0.6, 0.8, (1.5, 7))
    x.bloodied(0.3)
    x.grain()
    x.veil(rng.uniform(0.3, 1))
    return x


def bleb(patterns: Patterns, rng: Rng) -> Material:
    """A thin bubble on the lung: milky, or as dark as what lies behind it."""
    x = Material(random_colour(rng, (-0.12, 0.06), (0.05, 0.5), 0.5) * rng.uniform(0.35, 1), patterns, rng)
    x.patches(_flesh(rng), rng.random(), x.placed(6, 30), 0.55)
    x.add("wrinkles", x.placed(3, 12), _white(rng), sometimes(rng, 0.6, 0.4), (0.5, 1), 0.1, 0.6)
    x.vessels(0.3, 0.5, (1, 4))
    x.gloss = rng.uniform(1, 2.5)
    return x


def blood(patterns: Patterns, rng: Rng) -> Material:
    x = Material(_blood(rng) * 0.6 if rng.random() < 0.75 else _fat(rng) * 0.4, patterns, rng)
    x.patches(_blood(rng), rng.random(), x.placed(6, 30), 0.5, 0.2)
    return x


def clot(patterns: Patterns, rng: Rng) -> Material:
    """Raw tissue, soaked in blood and charred."""
    x = Material(_flesh(rng) * 0.6, patterns, rng)
    for colour in (_white(rng), _blood(rng), _blood(rng) * 0.2):
        place = x.placed(3, 15)._replace(stretch=log_uniform(rng, 1, 3))
        x.patches(colour, rng.uniform(0.5, 1), place, rng.uniform(0.5, 0.68), rng.uniform(0, 1.5))
    x.grain()
    return x


def liver(patterns: Patterns, rng: Rng) -> Material:
    x = Material(random_colour(rng, (-0.04, 0.04), (0.35, 0.7), 0.55) * rng.uniform(0.2, 0.55), patterns, rng)
    x.patches(x.akin(0.08), rng.random(), x.placed(10, 50), 0.5)
    x.add("speckle", x.placed(0.7, 2), x.ground * 1.8, sometimes(rng, 0.5, 0.6), relief_mm=0.02)
    x.bloodied(0.3)
    x.grain()
    x.veil(rng.uniform(0.15, 1))
    return x


def steel(patterns: Patterns, rng: Rng) -> Material:
    """It mirrors the cavity, in streaks along its length."""
    x = Material(random_colour(rng, (0, 1), (0, 0.12), 0.25), patterns, rng)
    for colour in (_flesh(rng) * 0.5, np.full(3, 0.01)):
        x.add("fibres", x.placed(4, 20, rng.normal(0, 0.05)), colour, sometimes(rng, 0.7, 1), (0.45, 0.6))
    teeth = x.placed(1.5, 20, np.pi / 2)
    x.add("weave", teeth, np.full(3, 0.02), sometimes(rng, 0.4, 1), (0.75, 0.95), 0.05, 0.9)
    x.add("speckle", x.placed(8, 25), np.full(3, 0.01), sometimes(rng, 0.3, 1), (0.6, 0.7))
    x.bloodied(0.25)
    x.gloss, x.shininess = rng.uniform(0.5, 3), log_uniform(rng, 0.02, 0.5)
    return x


def plastic(patterns: Patterns, rng: Rng) -> Material:
    """Mostly black insulation; else white, or the blues and greens of cartridges and retractors."""
    dark, vivid = random_colour(rng, (0, 1), (0, 0.25), 0.3) * 0.07, random_colour(rng, (0.3, 0.72), (0.4, 0.9), 0.4)
    x = Material((dark, vivid, _white(rng))[rng.choice(3, p=[0.6, 0.25, 0.15])], patterns, rng)
    x.add("speckle", x.placed(3, 15), _white(rng), sometimes(rng, 0.2, 1), (0.6, 0.7), patchy=1)
    x.add("fibres", x.placed(1, 6, 0), x.ground * 3, sometimes(rng, 0.4, 0.7), (0.4, 0.8))
    x.bloodied(0.2)
    x.gloss, x.shininess = rng.uniform(0.05, 0.8), log_uniform(rng, 0.03, 1)
    return x


def silicone(patterns: Patterns, rng: Rng) -> Material:
    x = Material(random_colour(rng, (0.33, 0.62), (0.3, 0.9), 0.5), patterns, rng)
    x.bloodied(0.3)
    return x


def gauze(patterns: Patterns, rng: Rng) -> Material:
    x = Material(random_colour(rng, (0, 0.15), (0, 0.25), 0.8), patterns, rng)
    x.patches(_blood(rng) * 1.6, rng.uniform(0.2, 0.9), x.placed(10, 40), rng.uniform(0.4, 0.65), 1)
    x.add("weave", x.placed(1.5, 4), _blood(rng), rng.uniform(0.4, 0.9), (0.75, 0.3), -0.15)
    x.gloss = rng.uniform(0, 0.2)
    return x


def anything(patterns: Patterns, rng: Rng) -> Material:
    """Any patterns in the colours of tissue. Where this stands in for lung or wall, only their shapes tell."""
    colours = [(_flesh, _flesh, _flesh, _white, _fat, _blood)[n](rng) for n in rng.integers(6, size=3)]
    x = Material(_flesh(rng), patterns, rng)
    for colour in colours:
        x.add(int(rng.integers(len(patterns.mipmaps))), x.placed(2, 30), colour, rng.random(), (0.3, 0.7), patchy=0.5)
    x.grain()
    return x


MATERIALS: dict[str, Callable[[Patterns, Rng], Material]] = {
    make.__name__: make
    for make in (
        lung,
        ribbed_wall,
        diaphragm,
        mediastinum,
        fat,
        bleb,
        blood,
        clot,
        liver,
        steel,
        plastic,
        silicone,
        gauze,
    )
}

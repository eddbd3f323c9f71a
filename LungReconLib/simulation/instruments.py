"""What the surgeon brings into view: graspers, staplers, robotic wrists, rods, gauze and a retractor's ring.

All are made in the camera's frame.
"""

from dataclasses import replace

import numpy as np

from LungReconLib.core.camera import Scope
from LungReconLib.core.geometry import Array, unit
from LungReconLib.core.roles import IGNORED
from LungReconLib.simulation.sampling import Rng
from LungReconLib.simulation.scene import Part, blob, frame_along, tube, wrapped


def random_instrument(depth: Array, pinhole: Scope, rng: Rng) -> list[Part]:
    """Its tip lies in front of the tissue, whose depth is given, or on it."""
    x, y = rng.integers(depth.shape[::-1])
    pixel, tissue = np.array([x, y], float), float(depth[y, x])
    tip = pinhole.back_projected(pixel, max(min(tissue, 130) * min(rng.uniform(0.4, 1.2), 1), 25))
    back = unit(rng.normal(0, 1, 3) * [1, 1, 0.45] - [0, 0.2, 0.5])
    make = (_rod, _grasper, _stapler, _robotic_wrist, _gauze, _ring)[
        rng.choice(6, p=[0.2, 0.32, 0.12, 0.14, 0.12, 0.1])
    ]
    return make(pinhole.back_projected(pixel, tissue) if make is _gauze else tip, back, rng)


def _bar(start: Array, end: Array, radii: tuple[float, float], material: str, flat: float = 1.0) -> Part:
    """With rounded ends."""
    length = np.linalg.norm(end - start)
    near, far = np.minimum(radii, length / 3) / length
    shares = np.array([0, 0.15 * near, 0.6 * near, 1.2 * near, 1 - 1.2 * far, 1 - 0.3 * far, 1])
    widths = np.array([0, 0.55, 0.9, 1, 1, 0.8, 0]) * np.interp(shares, [0, 1], radii)
    return tube(start + shares[:, None] * (end - start), widths, IGNORED, material, flat)


def _shaft(start: Array, back: Array, radius: float, rng: Rng) -> Part:
    return _bar(start, start + 250 * back, (radius, radius), "steel" if rng.random() < 0.5 else "plastic")


def _loop(centre: Array, first: Array, second: Array, radius: float, material: str) -> Part:
    turn = np.linspace(0, 2.1 * np.pi, 28)[:, None]
    return tube(centre + np.cos(turn) * first + np.sin(turn) * second, np.full(len(turn), radius), IGNORED, material)


def _jaws(hinge: Array, back: Array, length: float, radius: float, rng: Rng) -> list[Part]:
    """Solid or fenestrated, and open by any amount."""
    aside, opening = unit(np.cross(back, rng.normal(0, 1, 3))), rng.uniform(0.03, 0.5)
    fenestrated, parts = rng.random() < 0.45, []
    for side in (1, -1):
        way = unit(side * opening * aside - back) * length
        if fenestrated:
            parts.append(_bar(hinge - 0.1 * way, hinge + 0.45 * way, (radius, 0.6 * radius), "steel"))
            parts.append(
                _loop(hinge + 0.7 * way, 0.32 * way, 1.2 * radius * np.cross(back, aside), radius / 3, "steel")
            )
        else:
            parts.append(_bar(hinge - 0.1 * way, hinge + way, (radius, radius * rng.uniform(0.3, 0.9)), "steel", 0.7))
    return parts


def _rod(tip: Array, back: Array, rng: Rng) -> list[Part]:
    """Suction, a hook or a swab."""
    radius, neck = rng.uniform(2, 5.5), tip + rng.uniform(5, 25) * back
    head = _bar(
        tip, neck + 2 * back, (radius * rng.uniform(0.3, 1.4), radius), str(rng.choice(["steel", "plastic", "gauze"]))
    )
    return [_shaft(tip, back, radius, rng)] if rng.random() < 0.4 else [head, _shaft(neck - back, back, radius, rng)]


def _grasper(tip: Array, back: Array, rng: Rng) -> list[Part]:
    radius, length = rng.uniform(2, 4.5), rng.uniform(12, 32)
    hinge = tip + length * back
    return [*_jaws(hinge, back, length, 0.85 * radius, rng), _shaft(hinge, back, radius, rng)]


def _stapler(tip: Array, back: Array, rng: Rng) -> list[Part]:
    hinge, aside = tip + rng.uniform(35, 65) * back, unit(np.cross(back, rng.normal(0, 1, 3)))
    anvil = _bar(tip + rng.uniform(4, 18) * aside, hinge + 5 * back, (3.5, 5), "steel", 0.7)
    bent = unit(back + rng.normal(0, 0.25, 3))
    return [anvil, _bar(tip, hinge + 5 * back, (4.5, 6), "plastic", 0.8), _shaft(hinge, bent, 6, rng)]


def _robotic_wrist(tip: Array, back: Array, rng: Rng) -> list[Part]:
    fore, mid = (unit(back + rng.normal(0, spread, 3)) for spread in (0.5, 0.25))
    length = rng.uniform(12, 28)
    hinge = tip + length * fore
    elbow = hinge + 10 * mid
    pins = [_bar(at - 4 * way, at + 4 * way, (2.6, 2.6), "steel") for at, way in zip((hinge, elbow), frame_along(mid))]
    links = [_bar(hinge, elbow, (3, 3.6), "steel", 0.7), _bar(elbow, elbow + 12 * back, (3.6, 4.3), "steel")]
    shaft = _bar(elbow + 8 * back, elbow + 250 * back, (4.2, 4.2), "plastic")
    return [*_jaws(hinge, fore, length, 2.4, rng), *pins, *links, shaft]


def _gauze(place: Array, back: Array, rng: Rng) -> list[Part]:
    """Rolled, or crumpled."""
    if rng.random() < 0.5:
        way, radius = rng.uniform(12, 22) * unit(back * [1, 1, 0.3]), rng.uniform(4, 7)
        return [_bar(place - way, place + way, (radius, radius), "gauze")]
    mesh = blob(place, rng.uniform(6, 19, 3), back, 0.22, rng)
    return [Part(mesh, IGNORED, "gauze", wrapped(mesh.vertices, -unit(place)))]


def _ring(place: Array, back: Array, rng: Rng) -> list[Part]:
    """A wound retractor's: far off on the wall, or around the scope itself."""
    facing = np.array([0, 0, 1.0]) + rng.normal(0, 0.35, 3)
    centre = place if rng.random() < 0.5 else np.array([*rng.normal(0, 9, 2), rng.uniform(18, 35)])
    first, second, _ = frame_along(facing) * rng.uniform(20, 35)
    ring = _loop(centre, first, second, rng.uniform(2, 4.5), "silicone")
    return [replace(ring, material="plastic") if rng.random() < 0.2 else ring]

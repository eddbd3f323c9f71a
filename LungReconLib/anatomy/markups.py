"""Slicer's point lists."""

import csv
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.files import write_json
from LungReconLib.core.geometry import LPS_TO_RAS, Array, transformed

MAX_POINTS = 100_000
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_TO_RAS = {"LPS": LPS_TO_RAS, "1": LPS_TO_RAS, "RAS": np.eye(4), "0": np.eye(4)}


@dataclass(frozen=True)
class Points:
    labels: list[str]
    positions: Array

    def by_name(self) -> dict[str, Array]:
        """Repeats of a label become `label (2)`, `label (3)` and so on, so that no point is lost."""
        named: dict[str, Array] = {}
        seen: Counter[str] = Counter()
        given = set(self.labels)
        for label, position in zip(self.labels, self.positions):
            name = label
            while name in named or (name != label and name in given):
                seen[label] += 1
                name = f"{label} ({seen[label] + 1})"
            named[name] = position
        return named


def read_points(path: Path) -> Points:
    with reading(path, "a point list as Slicer saves it (.mrk.json or .fcsv)"):
        rows = _fcsv_rows(path) if path.suffix.lower() == ".fcsv" else _json_rows(path)
        if not 0 < len(rows) <= MAX_POINTS:
            raise InputError(f"{path}: holds {len(rows)} placed points. Give between 1 and {MAX_POINTS:,}.")
        positions = np.array([position for _, position in rows])
        if not np.isfinite(positions).all():
            raise ValueError("a position is not a finite number")
    return Points([label for label, _ in rows], positions)


def _in_ras(position: list[str] | list[float], system: str) -> Array:
    if system.upper() not in _TO_RAS or len(position) != 3:
        raise ValueError("positions must be three numbers in LPS or RAS")
    return transformed(_TO_RAS[system.upper()], np.array(position, float))


def _json_rows(path: Path) -> list[tuple[str, Array]]:
    return [
        (str(point.get("label", "")), _in_ras(point["position"], markup.get("coordinateSystem", "LPS")))
        for markup in json.loads(path.read_bytes())["markups"]
        for point in markup.get("controlPoints", [])
        if point.get("positionStatus", "").lower() not in ("undefined", "preview", "missing")
    ]


def _fcsv_rows(path: Path) -> list[tuple[str, Array]]:
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
    header = {key.strip("# ").lower(): value.strip() for key, _, value in (x.partition("=") for x in lines)}
    system = header["coordinatesystem"].rstrip(",")
    return [(row[11], _in_ras(row[1:4], system)) for row in csv.reader(x for x in lines if not x.startswith("#"))]


def write_points(path: Path, points: Points) -> None:
    control_points = [
        {"id": str(n), "label": label, "position": position.tolist(), "positionStatus": "defined"}
        for n, (label, position) in enumerate(zip(points.labels, transformed(LPS_TO_RAS, points.positions)), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": control_points}
    write_json(path, {"@schema": _SCHEMA, "program": PROGRAM, "markups": [markup]})

"""Slicer's point lists."""

import csv
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.files import json_in_any_case, write_json
from LungReconLib.core.geometry import LPS_TO_RAS, Array, transformed

MAX_POINTS = 100_000
_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatednodeid"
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
    with reading(path, "a point list as Slicer saves it (.mrk.json or .fcsv)", csv.Error, most_bytes=2000 * MAX_POINTS):
        rows = _fcsv_rows(path) if path.suffix.lower() == ".fcsv" else _json_rows(path)
        if not 0 < len(rows) <= MAX_POINTS:
            raise InputError(f"{path}: holds {len(rows)} placed points. Give between 1 and {MAX_POINTS:,}.")
        positions = np.array([position for _, position in rows])
        if not np.isfinite(positions).all():
            raise ValueError("a position is not a finite number")
    return Points([label for label, _ in rows], positions)


def _in_ras(position: list[str] | list[float], system: str) -> Array:
    if (to_ras := _TO_RAS.get(system.strip().upper())) is None or len(position) != 3:
        raise ValueError("positions must be three numbers in LPS or RAS")
    return to_ras.diagonal()[:3] * np.array(position, float)


def _json_rows(path: Path) -> list[tuple[str, Array]]:
    rows = []
    for markup in json_in_any_case(path)["markups"]:
        if np.ravel(units := markup.get("coordinateunits", "mm"))[0].strip().lower() != "mm":
            raise ValueError(f"its units are {units}, not mm")
        rows += [
            (str(point.get("label") or ""), _in_ras(point["position"], markup.get("coordinatesystem", "LPS")))
            for point in markup.get("controlpoints", [])
            if point.get("positionstatus", "").lower() not in ("undefined", "preview", "missing")
        ]
    return rows


def _fcsv_rows(path: Path) -> list[tuple[str, Array]]:
    lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip(", \t")]
    pairs = (line.lower().replace(" ", "").partition("=") for line in lines if line.startswith("#"))
    header = {key[1:]: value.strip(",\t") for key, _, value in pairs}
    if "coordinatesystem" not in header:
        raise ValueError('it has no line "# CoordinateSystem = LPS" or "RAS"')
    columns, rows = header.get("columns", _FCSV_COLUMNS).split(","), list[tuple[str, Array]]()
    if not {"x", "y", "z", "label"} <= set(columns):
        raise ValueError("its columns must include x, y, z and label, with commas between them")
    for row in csv.reader(line for line in lines if not line.startswith("#")):
        # Slicer adds two numbers of status, which it does not list. Any other surplus has shifted the columns.
        surplus = row[len(columns) :]
        if len(row) < min(len(columns), 12) or len(surplus) > 2 or not all(x.strip().isdigit() for x in surplus):
            raise ValueError(f"point {len(rows) + 1} has {len(row)} fields: use commas between them and decimal points")
        fields = dict(zip(columns, row))
        if surplus[:1] not in (["0"], ["1"], ["3"]):  # never placed
            rows.append((fields["label"], _in_ras([fields[axis] for axis in "xyz"], header["coordinatesystem"])))
    return rows


def write_points(path: Path, points: Points) -> None:
    control_points = [
        {"id": str(n), "label": label, "position": position.tolist(), "positionStatus": "defined"}
        for n, (label, position) in enumerate(zip(points.labels, transformed(LPS_TO_RAS, points.positions)), 1)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "coordinateUnits": "mm", "controlPoints": control_points}
    write_json(path, {"@schema": _SCHEMA, "program": PROGRAM, "markups": [markup]})

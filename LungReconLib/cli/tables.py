"""Results as text."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any


def printable(text: str) -> str:
    """Names come from files, and a terminal would obey control characters in them."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text)


def plain(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)
    return printable("\n".join(lines))


def anatomy(found: Mapping[str, Any]) -> str:
    rows = [
        [name, f"{structure['volume_ml']:.1f}", *(f"{x:.1f}" for x in structure["centroid_ras"])]
        for name, structure in found["structures"].items()
    ]
    unused = f"\nNot used: {', '.join(found['unused'])}" if found["unused"] else ""
    unused = (f"\nFurther structures: {', '.join(found['further'])}" if found["further"] else "") + unused
    return plain([[f"{found['side'].capitalize()} lung", "ml", "R", "A", "S"], *rows]) + printable(unused)


def model(report: Mapping[str, Any]) -> str:
    pairs = [["Pair", "aligned by", "cut off", "volume left", "surface fit, mm"]]
    left_out = []
    for pair in report["pairs"]:
        if pair["status"] == "used":
            fit, cut = max(pair["fit_mm"].values()), "yes" if pair["cut_off"] else "no"
            pairs.append([pair["name"], pair["aligned_by"], cut, f"{pair['remaining_volume']:.0%}", f"{fit:.2f}"])
        else:
            left_out.append(printable(f"Left out {pair['name']}: {pair['reason']}"))
    errors = [["Leave-one-out error, mm", "vertices", "no collapse", "mean", "best components"]]
    variance = [["Variance explained by components", *(f"1-{n}" if n > 1 else "1" for n in range(1, 7))]]
    for layout, fit in report["layouts"].items():
        errors.append([layout, str(fit["vertices"]), *(f"{error:.1f}" for error in fit["leave_one_out"].values())])
        shares = [f"{share:.0%}" for share in accumulate(fit["variance_explained"])]
        variance.append([layout, *(shares + [""] * 6)[:6]])
    return "\n\n".join(["\n".join([plain(pairs), *left_out]), plain(variance), plain(errors)])

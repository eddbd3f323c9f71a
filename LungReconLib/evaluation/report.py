"""An evaluation as one HTML page that needs no other file, and as a table for a study."""

import base64
import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from html import escape
from pathlib import Path

import cv2
import numpy as np

from LungReconLib import PROGRAM
from LungReconLib.core.estimate import DISCLAIMER
from LungReconLib.core.files import write_json
from LungReconLib.core.geometry import Array
from LungReconLib.core.names import as_text
from LungReconLib.core.settings import Settings
from LungReconLib.core.uncertainty import RegionCalibration
from LungReconLib.evaluation.statistics import CHI2_95_ACROSS, ByPatient, interval_of, paired, recalibration
from LungReconLib.evaluation.truth import Score
from LungReconLib.rendering.plots import plot_errors
from LungReconLib.storage.outputs import IsOurs, beside, is_our_json

NO_COLLAPSE, MEAN, PAPER, OURS, USED = "No collapse", "Mean collapse", "Published method", "LungRecon", "As exported"
_COLUMN_NAMES = {NO_COLLAPSE: "no_collapse", MEAN: "mean_collapse", PAPER: "paper", USED: "exported"}
_OF_FRAMES = ("surface_mm", "outline_px", "dye_mm", "mark_mm")
_COLUMNS = (
    *("patient", "frame", "nodule", "status", "refusal", "error_mm", "region_mm", "inside_region", "truth"),
    *("surface_mm", "outline_px", "dye_mm", *(f"{name}_error_mm" for name in _COLUMN_NAMES.values())),
    *("adjusted_by_hand", "program", "model_digest"),
    *("mark_mm", "dye_inside_region", "margin_error_mm", "margin_inside", "lobe_right"),
    *(f"{name}_{measure}" for name in list(_COLUMN_NAMES.values())[:-1] for measure in ("status", *_OF_FRAMES)),
)
_HEAD = '<!DOCTYPE html>\n<meta name="generator" content="lungrecon'
_OVERLAY_WIDTH = 640
_STYLE = """body{font:15px/1.45 sans-serif;max-width:1320px;margin:2em auto;padding:0 1em}p,li{max-width:52em}
table{border-collapse:collapse}td,th{padding:.25em .8em;text-align:right;border-bottom:1px solid #ccc}
td:first-child,th:first-child{text-align:left}figure{display:inline-block;margin:0 6px 10px 0}img{max-width:100%}"""

# Each measure's title, what it is, and its values in a score.
_MEASURES: dict[str, tuple[str, Callable[[Score], Iterable[float | None]]]] = {
    "Nodule, mm": (
        "from the estimated nodule to the one in the cone-beam CT or, where that shows none, to where registration "
        "carries it. It is measured in the CT's frame, so it leaves out the camera's error.",
        lambda score: (nodule.error_mm for nodule in score.nodules.values()),
    ),
    "Surface, mm": ("from the estimated pleura to the nearest point of the cone-beam CT's.", lambda x: [x.surface_mm]),
    "Outline, px": ("between the estimated edge of the lung and its mask's, in the frame.", lambda x: [x.outline_px]),
    "Dye mark, mm": ("from the estimated mark to the line of sight through the clicked one.", lambda x: [x.dye_mm]),
    "Pleural mark, mm": (
        "from the estimated mark to where the clicked one lies on the estimated pleura. This is the localisation "
        "error that clinical papers give.",
        lambda x: [x.mark_mm],
    ),
    "Margin, mm": (
        "between the margin that the clicked stapler would leave, and the one that was measured on the specimen.",
        lambda x: [None if x.margin_mm is None else abs(x.margin_mm)],
    ),
}


@dataclass
class Outcome:
    """Of one patient."""

    model_digest: str
    nodules: list[str]
    truths: dict[str, str]  # where each nodule's truth came from
    scores: dict[str, dict[str, Score]] = field(default_factory=dict)  # by frame and method
    overlays: dict[str, bytes] = field(default_factory=dict)

    def add_overlay(self, caption: str, picture: Array) -> None:
        scale = _OVERLAY_WIDTH / picture.shape[1]
        small = cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        self.overlays[caption] = cv2.imencode(".jpg", small[..., ::-1])[1].tobytes()

    def of(self, method: str) -> list[Score]:
        return [scores[method] for scores in self.scores.values() if method in scores]


@dataclass
class Findings:
    side: str
    settings: Settings
    outcomes: dict[str, Outcome] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)

    def of(self, method: str) -> list[Score]:
        return [score for outcome in self.outcomes.values() for score in outcome.of(method)]

    def by_patient(self, method: str, value: Callable[[Score], Iterable[float | None]]) -> ByPatient:
        def own(outcome: Outcome) -> dict[str, float]:
            found = {
                frame: [x for x in value(scores[method]) if x is not None]
                for frame, scores in outcome.scores.items()
                if method in scores
            }
            return {frame: float(np.mean(values)) for frame, values in found.items() if values}

        return {name: own(outcome) for name, outcome in self.outcomes.items()}

    @property
    def recalibration(self) -> RegionCalibration | None:
        return recalibration([list(x.values()) for x in self.by_patient(OURS, lambda x: [x.dye_chi2]).values()])

    @property
    def methods(self) -> list[str]:
        return [method for method in (NO_COLLAPSE, MEAN, PAPER, OURS, USED) if self.of(method)]

    @property
    def measures(self) -> list[str]:
        return [name for name in _MEASURES if any(_values(self.of(method), name) for method in self.methods)]


def report_files(page: Path) -> dict[Path, IsOurs]:
    """The page, its table and the recalibrated regions."""
    table = page.with_suffix(".csv") if page.suffix.lower() in (".html", ".htm") else beside(page, ".csv")
    return {
        page: lambda path: path.read_bytes().startswith(_HEAD.encode()),
        table: lambda path: path.read_bytes().startswith(",".join(_COLUMNS[:12]).encode("utf-8-sig")),
        beside(table.with_suffix(""), ".regions.json"): partial(is_our_json, key="patients"),
    }


def write_report(findings: Findings, page: Path, table: Path, regions: Path) -> list[list[str]]:
    """Returns the summary's rows."""
    page.write_text("\n".join(_page(findings)), encoding="utf-8", errors="replace")
    # The byte-order mark tells spreadsheets the encoding.
    with table.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        csv.writer(file).writerows([_COLUMNS, *(map(_cell, row) for row in _rows(findings))])
    study = findings.recalibration
    write_json(regions, {"program": PROGRAM, "patients": 0} | (vars(study) if study else {}))
    return _summary(findings)


def _values(scores: Iterable[Score], measure: str) -> list[float]:
    return [value for score in scores for value in _MEASURES[measure][1](score) if value is not None]


def _mean(values: Sequence[float]) -> str:
    return f"{np.mean(values):.1f}" if values else "–"


def _summary(findings: Findings) -> list[list[str]]:
    rows = [["Method", "Answered", *findings.measures]]
    for method in findings.methods:
        scores = findings.of(method)
        answered = f"{sum(score.refusal is None for score in scores)} of {len(scores)}"
        rows.append([method, answered, *(_mean(_values(scores, measure)) for measure in findings.measures)])
    return rows


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = ("".join(f"<t{'d' if n else 'h'}>{escape(cell)}" for cell in row) for n, row in enumerate(rows))
    return "<table>" + "".join(f"<tr>{line}" for line in lines) + "</table>"


def _figure(kind: str, content: bytes, caption: str) -> str:
    source = f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
    return f'<figure><img src="{source}" alt="{escape(caption)}"><figcaption>{escape(caption)}</figcaption></figure>'


def _intervals(findings: Findings, measure: str) -> list[list[str]]:
    values = {method: findings.by_patient(method, _MEASURES[measure][1]) for method in findings.methods}
    rows = [["Method", "Patients", "Mean by patient (95% CI)", "LungRecon less this, paired (95% CI)"]]
    for method, own in values.items():
        if mean := interval_of(own):
            gain = paired(values[OURS], own) if method != OURS and OURS in values else None
            rows.append([method, str(mean.patients), str(mean), str(gain or "–")])
    return rows


def _inside(score: Score) -> bool | None:
    return None if score.dye_chi2 is None else score.dye_chi2 <= CHI2_95_ACROSS


def _agreement(findings: Findings) -> Iterator[str]:
    checks: dict[str, Callable[[Score], Iterable[bool | None]]] = {
        "The 95% region held the nodule": lambda x: [y.inside for y in x.nodules.values()],
        "The 95% region held the mark, across the line of sight": lambda x: [_inside(x)],
        "The margin's 95% interval held the specimen's": lambda x: [x.margin_inside],
        "The nodule was in the lobe that was named": lambda x: [x.lobe_right],
    }
    rows = [["How often", "Patients", "% by patient (95% CI)"]]
    for title, check in checks.items():
        if share := interval_of(findings.by_patient(OURS, check)):
            rows.append([title, str(share.patients), str(share.as_percent())])
    yield "<h2>Coverage and findings</h2>" + _table(rows) if len(rows) > 1 else ""
    if study := findings.recalibration:
        yield (
            f"<p>From the marks of {study.patients} patients, regions should be {study.scale**0.5:.2f} times as wide. "
            "To use that, give the .regions.json beside this page as --regions, or press Use a study in the panel."
        )


def _page(findings: Findings) -> Iterator[str]:
    settings, methods, title = (
        findings.settings,
        findings.methods,
        f"Evaluation on {len(findings.outcomes)} {findings.side} lung{'s' * (len(findings.outcomes) != 1)}",
    )
    yield f'{_HEAD}"><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
    yield f"<h1>{title}</h1><p><b>{DISCLAIMER}.</b> It names patients' folders and shows their frames."
    yield (
        "<p>Each patient was estimated with any collapse model and example frames from the others, and was given no "
        "mask. No collapse and the mean collapse hold the scope at the planned view or, without one, where LungRecon "
        "has found it. The means in this table are over answered frames. "
        f"{PROGRAM}, {settings.camera_range} range, {settings.pictures:,} pictures, seed {settings.seed}."
    )
    yield _table(_summary(findings))
    yield "<ul>" + "".join(f"<li><b>{name}:</b> {_MEASURES[name][0]}" for name in findings.measures) + "</ul>"
    if regions := [x for score in findings.of(OURS) for x in score.nodules.values() if x.region_mm is not None]:
        yield (
            "<p>LungRecon's 95% regions, calibrated on simulations, held the nodule in "
            f"{sum(bool(x.inside) for x in regions)} of {len(regions)} frames. Their median longest half-axis in the "
            f"CT's frame was {np.median([x.region_mm or 0 for x in regions]):.0f} mm."
        )
    yield from _agreement(findings)
    for measure in findings.measures:
        yield f"<h2>{measure}</h2>" + _table(_intervals(findings, measure))
        yield _figure(
            "png",
            plot_errors({x: _values(findings.of(x), measure) for x in methods}, measure),
            "Each frame, with the median and quartiles",
        )
        rows = [
            [name, *(_mean(_values(x.of(method), measure)) for method in methods)]
            for name, x in findings.outcomes.items()
        ]
        yield _table([["Patient", *methods], *rows])
    faults = [[name, "", "", reason] for name, reason in findings.left_out.items()]
    for name, outcome in findings.outcomes.items():
        for frame, scores in outcome.scores.items():
            faults += [[name, frame, method, score.refusal] for method, score in scores.items() if score.refusal]
    if faults:
        yield "<h2>Left out and refused</h2>" + _table([["Patient", "Frame", "Method", "Reason"], *faults])
    for name, outcome in findings.outcomes.items():
        if outcome.overlays:
            yield f"<h2>{escape(name)}</h2>" + "".join(_figure("jpeg", x, text) for text, x in outcome.overlays.items())


def _rows(findings: Findings) -> Iterator[Sequence[object]]:
    """One for each nodule and frame; one for the frame if the patient has no nodule."""
    for patient, outcome in findings.outcomes.items():
        for frame, scores in outcome.scores.items():
            ours = scores.get(OURS, Score("no frame"))
            for name in outcome.nodules or [""]:
                nodule, others = (
                    ours.nodules.get(name),
                    (scores.get(x, Score()).nodules.get(name) for x in _COLUMN_NAMES),
                )
                yield (
                    *(patient, frame, name, "refused" if ours.refusal else "ok", ours.refusal),
                    *((nodule.error_mm, nodule.region_mm, nodule.inside) if nodule else (None,) * 3),
                    *(outcome.truths.get(name), ours.surface_mm, ours.outline_px, ours.dye_mm),
                    *(other.error_mm if other else None for other in others),
                    *(scores.get(USED, Score()).by_hand, PROGRAM, outcome.model_digest),
                    *(ours.mark_mm, _inside(ours), ours.margin_mm, ours.margin_inside, ours.lobe_right),
                    *(cell for method in list(_COLUMN_NAMES)[:-1] for cell in _of_frame(scores.get(method))),
                )


def _of_frame(score: Score | None) -> list[object]:
    status = None if score is None else "refused" if score.refusal else "ok"
    return [status, *(getattr(score, name, None) for name in _OF_FRAMES)]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.2f}"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else as_text(str(value))

"""The model's report and the training's losses, as table and plot nodes."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any

from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkTable

from LungReconLib.core.names import as_text
from LungReconLib.core.progress import Step
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.store import Store

_COLOURS = {"first": (0.12, 0.47, 0.71), "second": (1.0, 0.5, 0.05), "variance": (0.12, 0.47, 0.71)}


def _table(store: Store, role: str, name: str, columns: Mapping[str, Sequence[Any]], text: bool = False) -> Node:
    table = vtkTable()
    for title, values in columns.items():
        column = vtkStringArray() if text else vtkDoubleArray()
        column.SetName(title)
        for value in values:
            column.InsertNextValue(value)
        table.AddColumn(column)
    node = store.own(role, "vtkMRMLTableNode", name)
    node.SetAndObserveTable(table)
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def _series(store: Store, role: str, name: str, table: Node) -> Node:
    series = store.own(f"{role} series", "vtkMRMLPlotSeriesNode", name)
    series.SetName(name)
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName(table.GetColumnName(0))
    series.SetYColumnName(table.GetColumnName(1))
    series.SetPlotType(series.PlotTypeScatter)
    series.SetMarkerStyle(series.MarkerStyleCircle if role == "variance" else series.MarkerStyleNone)
    series.SetColor(*_COLOURS[role])
    return series


def _chart(store: Store, role: str, title: str, x_title: str, y_title: str, series: Sequence[Node]) -> None:
    chart = store.own(role, "vtkMRMLPlotChartNode", title)
    chart.SetTitle(title)
    chart.SetXAxisTitle(x_title)
    chart.SetYAxisTitle(y_title)
    chart.SetLegendVisibility(role == "loss chart")
    for one in series:
        if not chart.HasPlotSeriesNodeID(one.GetID()):
            chart.AddAndObservePlotSeriesNodeID(one.GetID())


def show_model(store: Store, variance: Sequence[float], report: Mapping[str, Any] | None) -> None:
    """A model that was opened comes without its report, which stays with its cohort."""
    shares = [100 * share for share in accumulate(variance)]
    table = _table(
        store, "variance table", "Variance explained", {"Components": range(1, len(shares) + 1), "%": shares}
    )
    _chart(
        store,
        "variance chart",
        "Variance explained",
        "Components",
        "%",
        [_series(store, "variance", "variance", table)],
    )
    if report is None:
        store.discard("fit table")
        return
    layout = next(iter(report["layouts"].values()))
    rows = []
    for pair in report["pairs"]:
        if pair["status"] == "used":
            error = layout["leave_one_out_by_pair"].get(pair["name"], {}).get("mean_mm")
            note = f"aligned by {pair['aligned_by']}" + (", cut off" if pair["cut_off"] else "")
            fit = (
                f"{pair['remaining_volume']:.0%}",
                f"{max(pair['fit_mm'].values()):.2f}",
                f"{error:.1f}" if error else "",
            )
        else:
            note, fit = f"Left out: {pair['reason']}", ("", "", "")
        rows.append((as_text(pair["name"]), *fit, note))
    titles = ("Pair", "Volume left", "Surface fit, mm", "Leave-one-out error, mm", "Note")
    _table(store, "fit table", "Fit of each pair", dict(zip(titles, zip(*rows))), text=True)


class LossPlot:
    """The main loss of each of a method's networks, as a share of its first, so that they fit one axis."""

    def __init__(self, store: Store, stages: Sequence[str]) -> None:
        self._store, self._roles = store, dict(zip(stages, ("first", "second")))
        store.discard("second series", "second table")  # of an earlier training, which may have had more networks
        self._losses: dict[str, list[tuple[float, float]]] = {stage: [] for stage in stages}
        series = [_series(store, role, stage, self._table(stage)) for stage, role in self._roles.items()]
        _chart(store, "loss chart", "Training", "% of the network's training", "Loss, % of its first", series)

    def _table(self, stage: str) -> Node:
        points, role = self._losses[stage], self._roles[stage]
        columns = {"Done": [done for done, _ in points], "Loss": [100 * loss / points[0][1] for _, loss in points]}
        return _table(self._store, f"{role} table", f"Loss of the {role} network", columns)

    def add(self, step: Step) -> None:
        if step.losses:
            self._losses[step.stage].append((100 * step.done / step.total, next(iter(step.losses.values()))))
            self._table(step.stage)

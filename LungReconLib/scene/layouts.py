"""The module's layouts and their view nodes."""

from typing import Any

from LungReconLib.scene.nodes import Node, all_of

SCOPE_VIEW, FREE_VIEW, PLOT_VIEW, TABLE_VIEW = "LungReconScope", "1", "LungReconPlot", "LungReconTable"
FRAME_VIEW = "LungReconFrame"
VIEWS_LAYOUT, MODEL_LAYOUT, TRAINING_LAYOUT, FRAME_LAYOUT, MONITOR_LAYOUT = 7301, 7302, 7303, 7304, 7305


def _view(kind: str, tag: str, **properties: str) -> str:
    settings = "".join(
        f'<property name="{name}" action="default">{value}</property>' for name, value in properties.items()
    )
    return f'<view class="vtkMRML{kind}Node" singletontag="{tag}">{settings}</view>'


def _split(direction: str, *items: tuple[int, str]) -> str:
    content = "".join(f'<item splitSize="{size}">{item}</item>' for size, item in items)
    return f'<layout type="{direction}" split="true">{content}</layout>'


_SCOPE, _FREE = _view("View", SCOPE_VIEW, viewlabel="Scope"), _view("View", FREE_VIEW, viewlabel="1")
_PLOT, _TABLE = _view("PlotView", PLOT_VIEW, viewlabel="P"), _view("TableView", TABLE_VIEW, viewlabel="T")
_FRAME = _view("Slice", FRAME_VIEW, orientation="Axial", viewlabel="Frame")
_SLICES = [
    (333, _view("Slice", name, orientation=plane, viewlabel=name[0], viewcolor=colour))
    for name, plane, colour in (
        ("Red", "Axial", "#F34A33"),
        ("Green", "Coronal", "#6EB04B"),
        ("Yellow", "Sagittal", "#EDD54C"),
    )
]

LAYOUTS = {
    VIEWS_LAYOUT: _split(
        "vertical", (660, _split("horizontal", (660, _SCOPE), (340, _FREE))), (340, _split("horizontal", *_SLICES))
    ),
    FRAME_LAYOUT: _split(
        "vertical",
        (660, _split("horizontal", (660, _FRAME), (340, _split("vertical", (500, _SCOPE), (500, _FREE))))),
        (340, _split("horizontal", *_SLICES)),
    ),
    MONITOR_LAYOUT: (  # the scope view in a window of its own
        f"<viewports>{_split('vertical', (660, _FREE), (340, _split('horizontal', *_SLICES)))}"
        f'<layout name="LungReconMonitor" type="horizontal" label="Scope" dockable="false"><item>{_SCOPE}</item>'
        "</layout></viewports>"
    ),
    MODEL_LAYOUT: _split("horizontal", (500, _FREE), (500, _split("vertical", (450, _PLOT), (550, _TABLE)))),
    TRAINING_LAYOUT: _split("vertical", (550, _split("horizontal", (660, _SCOPE), (340, _FREE))), (450, _PLOT)),
}


def register_layouts(scene: Any) -> None:
    """Before any scene is loaded, because a scene saves only its layout's number."""
    if node := scene.GetFirstNodeByClass("vtkMRMLLayoutNode"):
        for number, description in LAYOUTS.items():
            node.AddLayoutDescription(number, description)


def ct_slices(scene: Any) -> list[Node]:
    return [node for node in all_of(scene, "vtkMRMLSliceNode") if node.GetLayoutName() != FRAME_VIEW]


def singleton(scene: Any, kind: str, tag: str) -> Node:
    """A view node or its camera. A layout that shows that view later takes this node."""
    node_class = f"vtkMRML{kind}Node"
    if (node := scene.GetSingletonNode(tag, node_class)) is None:
        node = scene.CreateNodeByClass(node_class)
        node.UnRegister(None)
        node.SetLayoutName(tag)
        node.SetName(scene.GenerateUniqueName(kind))
        node = scene.AddNode(node)
    return node


def show_charts(scene: Any, chart: Node | None, table: Node | None) -> None:
    singleton(scene, "PlotView", PLOT_VIEW).SetPlotChartNodeID(chart.GetID() if chart else None)
    singleton(scene, "TableView", TABLE_VIEW).SetTableNodeID(table.GetID() if table else None)

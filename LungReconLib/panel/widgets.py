"""Helpers for Qt widgets.

Slicer's PythonQt and the tests' PySide6 differ. What works on both: read with `property`, write with `setX`, connect
slots with a fixed number of arguments, and keep only strings as item data.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import qt

Widget = Any


class Ui:
    """A form's widgets, by name."""

    def __init__(self, root: Widget) -> None:
        self.root = root

    def __getattr__(self, name: str) -> Widget:
        widget = self.root.findChild(qt.QWidget, name)
        if widget is None:
            raise AttributeError(name)
        setattr(self, name, widget)
        return widget


@contextmanager
def quietly(widget: Widget) -> Iterator[Widget]:
    """For showing the state, which must not count as the user's doing."""
    before = widget.blockSignals(True)
    try:
        yield widget
    finally:
        widget.blockSignals(before)


def show_text(label: Widget, text: str | None) -> None:
    label.setText(text or "")
    label.setVisible(bool(text))


def show_value(box: Widget, value: float) -> None:
    """It leaves alone what the user is typing."""
    if box.property("value") != value:
        with quietly(box):
            box.setValue(value)


def fill(combo: Widget, items: Sequence[tuple[str, str]], chosen: str) -> None:
    """Items are text and data."""
    with quietly(combo):
        if [(combo.itemText(n), combo.itemData(n)) for n in range(combo.property("count"))] != list(items):
            combo.clear()
            for text, data in items:
                combo.addItem(text, data)
        combo.setCurrentIndex(next((n for n, (_, data) in enumerate(items) if data == chosen), 0))


def chosen_data(combo: Widget) -> str:
    return combo.itemData(combo.property("currentIndex")) or ""


def label(text: str) -> Widget:
    widget = qt.QLabel()
    widget.setTextFormat(qt.Qt.PlainText)  # names are the user's, and may look like markup
    widget.setWordWrap(True)
    widget.setText(text)
    return widget


def check_box(text: str, checked: bool, toggled: Callable[[bool], None]) -> Widget:
    widget = qt.QCheckBox(text.replace("&", "&&"))
    widget.setChecked(checked)
    widget.toggled.connect(toggled)
    return widget


def slider(low: int, high: int, value: int, changed: Callable[[int], None]) -> Widget:
    widget = qt.QSlider(qt.Qt.Horizontal)
    widget.setRange(low, high)
    widget.setValue(value)
    widget.valueChanged.connect(changed)
    return widget


class Rows:
    """A grid that is built anew only when what it lists has changed."""

    def __init__(self, holder: Widget, stretch: int = 0) -> None:
        self.holder, self.rows, self._listed = holder, list[Sequence[Widget]](), object()
        self._grid = qt.QGridLayout(holder)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setVerticalSpacing(3)
        self._grid.setColumnStretch(stretch, 1)

    def show(self, listed: object, build: Callable[[], Sequence[Sequence[Widget]]]) -> None:
        if listed == self._listed:
            return
        for widget in (widget for row in self.rows for widget in row):
            widget.blockSignals(True)
            widget.hide()
            self._grid.removeWidget(widget)
            widget.deleteLater()
        self.rows, self._listed = list(build()), listed
        for row, widgets in enumerate(self.rows):
            for column, widget in enumerate(widgets):
                self._grid.addWidget(widget, row, column)
        self.holder.setVisible(bool(self.rows))


def swatch(colour: Sequence[float]) -> Any:
    pixmap = qt.QPixmap(12, 12)
    pixmap.fill(qt.QColor(*(round(255 * channel) for channel in colour)))
    return qt.QIcon(pixmap)

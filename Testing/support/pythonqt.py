"""Slicer's `qt` module, made of PySide6 held to PythonQt's rules.

A Qt property hides its getter, assigning to one sets it, a Qt object takes no new attributes, constructors take no
keywords, a slot gets as many arguments as it declares, and file dialogs return strings.
"""

import inspect
import os
import types

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets


def unwrap(value):
    return value._real if isinstance(value, Proxy | Class) else value


def wrap(value):
    return Proxy(value) if isinstance(value, QtCore.QObject) else value


def calling(function):
    return lambda *arguments: wrap(function(*map(unwrap, arguments)))


class Signal:
    def __init__(self, real):
        self._real = real

    def connect(self, slot):
        parameters = inspect.signature(slot).parameters.values()
        assert all(p.kind is p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters), "not a fixed number"
        self._real.connect((lambda: slot()) if not parameters else (lambda value: slot(value)))


class Proxy:
    def __init__(self, real):
        object.__setattr__(self, "_real", real)

    def _has_property(self, name):
        return self._real.metaObject().indexOfProperty(name) >= 0

    def __getattr__(self, name):
        if self._has_property(name):
            return wrap(self._real.property(name))
        found = getattr(self._real, name)
        return Signal(found) if isinstance(found, QtCore.SignalInstance) else calling(found)

    def __setattr__(self, name, value):
        if not self._has_property(name):
            raise AttributeError(f"'{name}' does not exist on {type(self._real).__name__}")
        self._real.setProperty(name, unwrap(value))

    def __eq__(self, other):
        return self._real is unwrap(other)

    def __hash__(self):
        return id(self._real)


class Class:
    def __init__(self, real):
        self._real = real

    def __call__(self, *arguments):
        return wrap(self._real(*map(unwrap, arguments)))

    def __getattr__(self, name):
        return getattr(self._real, name)


class FileDialog:
    """Answers with what a test has put in `answers`."""

    answers = []  # noqa: RUF012

    @classmethod
    def getOpenFileName(cls, parent, title, *options):
        return str(cls.answers.pop(0))

    getSaveFileName = getExistingDirectory = getOpenFileName

    @classmethod
    def getOpenFileNames(cls, parent, title, *options):
        return tuple(map(str, cls.answers.pop(0)))


def module():
    def find(name):
        for source in (QtCore, QtGui, QtWidgets, QtUiTools):
            if not name.startswith("__") and hasattr(source, name):
                return Class(getattr(source, name))
        raise AttributeError(name)

    qt = types.ModuleType("qt")
    qt.__getattr__, qt.QFileDialog = find, FileDialog
    return qt

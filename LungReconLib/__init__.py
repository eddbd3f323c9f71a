"""LungRecon: the collapsed lung, estimated from thoracoscope pictures. Research use only.

The names in `__all__` are the Python API, which docs/api.md describes. Each is loaded when it is first used, because
Slicer's own process must not load torch.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from LungReconLib.api.functions import build_model, inspect, register, sources, train
    from LungReconLib.api.patient import Patient, load_patient
    from LungReconLib.api.result import Result
    from LungReconLib.api.session import Session
    from LungReconLib.core.errors import InputError

# Idle threads of OpenMP and OpenBLAS spin, and beside a busy program they starve the one that has work. The libraries
# read these as they load.
for _name, _value in (("OMP_WAIT_POLICY", "PASSIVE"), ("OPENBLAS_THREAD_TIMEOUT", "4")):
    os.environ.setdefault(_name, _value)

__version__ = "0.1.0"
PROGRAM = f"lungrecon {__version__}"

__all__ = [
    "InputError",
    "Patient",
    "Result",
    "Session",
    "build_model",
    "inspect",
    "load_patient",
    "register",
    "sources",
    "train",
]
_HOMES = {
    "InputError": "core.errors",
    "Patient": "api.patient",
    "load_patient": "api.patient",
    "Result": "api.result",
    "Session": "api.session",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'api.functions')}"), name)

"""What all steps share."""

from pathlib import Path
from typing import Any, TypeGuard

from LungReconLib.client.jobs import Work
from LungReconLib.core.errors import InputError
from LungReconLib.panel.session import Session

Source = Any  # a node, or a path


def require(reason: str | None) -> None:
    if reason:
        raise InputError(reason)


def is_path(source: Source) -> TypeGuard[str | Path]:
    return isinstance(source, str | Path)


class BaseSteps:
    def __init__(self, session: Session) -> None:
        self.session, self.store, self.status, self.derived = session, session.store, session.status, session.derived

    def _ready(self) -> Work:
        require(self.status.why_no_worker())
        yield from self.derived.everything()

    def _patient_file(self) -> Path:
        return self.derived.stored_file("patient", self.store.state.trained["key"])

"""Running jobs, and installing what they need."""

from collections.abc import Callable, Mapping
from typing import Any

from LungReconLib.client import packages
from LungReconLib.client.jobs import Job, Work
from LungReconLib.core.roles import SIDES
from LungReconLib.panel import desktop
from LungReconLib.panel.session import REQUIREMENTS, session
from LungReconLib.panel.steps.base import require
from LungReconLib.panel.steps.preparation import Steps

Callback = Callable[[Job], None] | None


class BaseLogic:
    """A step that needs the worker blocks and returns its result. Given a callback, it returns its Job at once."""

    def __init__(self) -> None:
        self.session = session()
        self.session.look_for_packages()
        self.store, self.status, self._steps = self.session.store, self.session.status, Steps(self.session)

    def _run(self, title: str, work: Work, callback: Callback, stages: Mapping[str, float] | None = None) -> Any:
        job = self.session.jobs.add(Job(title, work, callback, stages or {}))
        return job if callback else self.session.jobs.wait(job, desktop.process_events)

    def cancel(self) -> None:
        self.session.jobs.cancel()
        self.session.keep_up()

    def wait(self) -> None:
        """Until every job has ended and the models are up to date."""
        self._run("Reading the segmentation", self.session.derived.everything(), None)

    def show_layout(self, number: int) -> None:
        desktop.show_layout(number)
        self.session.display.scope_view.keep_out_others()
        self.session.watch_scope_view()

    def install_packages(self) -> bool:
        """Asks first. Returns whether all are there now."""
        names = self.status.missing_packages
        if names and desktop.confirm(f"Download and install {', '.join(names)}? It takes some minutes."):
            try:
                if names != ["torch"]:
                    packages.install(
                        REQUIREMENTS, desktop.own_packages_folder(), self.session.workspace(), desktop.pip_install
                    )
                if "torch" in names:
                    desktop.install_torch(packages.TORCH.removeprefix("torch"))
            finally:
                self.session.look_for_packages()
                self.session.keep_up()
                self.session.changed()
        return not self.status.missing_packages


def check_side(side: str | None) -> None:
    require(None if side in (None, "", *SIDES) else f"The side is right or left, not {side!r}.")

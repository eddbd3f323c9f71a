"""What all steps share."""

from pathlib import Path
from typing import Any, TypeGuard

from LungReconLib.client import packages, remote
from LungReconLib.client.jobs import Work
from LungReconLib.client.remote import ask
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import replacing
from LungReconLib.core.roles import SIDES
from LungReconLib.panel import desktop
from LungReconLib.panel.session import OUTLINE_REQUIREMENTS, REQUIREMENTS, Session

Source = Any  # a node, or a path


def require(reason: str | None) -> None:
    if reason:
        raise InputError(reason)


def is_path(source: Source) -> TypeGuard[str | Path]:
    return isinstance(source, str | Path)


def check_side(side: str | None) -> None:
    require(None if side in (None, "", *SIDES) else f"The side is right or left, not {side!r}.")


def ready(session: Session) -> Work[None]:
    require(session.status.why_no_worker())
    yield from session.derived.everything()


def wait(session: Session) -> Work[None]:
    """Until every job has ended and the models are up to date."""
    yield from session.derived.everything()


def cancel(session: Session) -> None:
    session.jobs.cancel()
    session.keep_up()


def show_layout(session: Session, number: int) -> None:
    desktop.show_layout(number)
    session.display.scope_view.keep_out_others()
    session.watch_scope_view()


def save(path: Path, content: bytes, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path}: exists. Choose another name, or pass overwrite=True.")
    with replacing(path) as aside:
        aside.write_bytes(content)


def install(session: Session, outlining: bool) -> None:
    """Windows cannot replace a library that a worker has loaded."""
    session.jobs.stop_worker()
    outlining = outlining or not packages.missing(OUTLINE_REQUIREMENTS, desktop.own_packages_folder())
    files = [REQUIREMENTS, *[OUTLINE_REQUIREMENTS] * outlining]
    packages.install(files, desktop.own_packages_folder(), session.workspace(), desktop.pip_install)


def install_packages(session: Session) -> bool:
    """Asks first. Returns whether all are there now, and load."""
    names = session.status.missing_packages
    if names and desktop.confirm(f"Download and install {', '.join(names)}? It takes some minutes."):
        session.jobs.shut_down()
        broken, session.jobs.broken = session.jobs.broken, []
        try:
            if names != ["torch"]:
                install(session, outlining=False)
            if "torch" in names:
                desktop.install_torch(packages.TORCH.removeprefix("torch"), again="torch" in broken)
            session.run("Loading the packages", ask(remote.files.load_packages))
        except BaseException:
            session.jobs.broken = session.jobs.broken or broken
            raise
        finally:
            session.look_for_packages()
            session.keep_up()
            session.changed()
    return not session.status.missing_packages

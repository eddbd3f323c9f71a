"""What the panel and the Python console call. docs/console.md is its reference."""

from LungReconLib.panel.logic.outline import OutlineLogic
from LungReconLib.panel.logic.overlay import OverlayLogic
from LungReconLib.panel.logic.patient import PatientLogic
from LungReconLib.panel.logic.planning import PlanningLogic
from LungReconLib.panel.logic.video import VideoLogic


class Logic(PatientLogic, PlanningLogic, OutlineLogic, OverlayLogic, VideoLogic):
    """Every step, on the one scene."""

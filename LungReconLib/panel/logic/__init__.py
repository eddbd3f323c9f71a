"""What the panel and the Python console call. docs/console.md is its reference."""

from LungReconLib.panel.logic.outline import OutlineLogic
from LungReconLib.panel.logic.overlay import OverlayLogic
from LungReconLib.panel.logic.patient import PatientLogic
from LungReconLib.panel.logic.planning import PlanningLogic


class Logic(PatientLogic, PlanningLogic, OutlineLogic, OverlayLogic):
    """Every step, on the one scene."""

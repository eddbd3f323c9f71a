"""Has a released version save a model, a patient and a scene: write_released.py CHECKOUT CASE COHORT OUT"""

import sys
import tempfile
from pathlib import Path

checkout, case, cohort, out = map(Path, sys.argv[1:])
sys.path[:1] = [str(checkout), str(checkout / "Testing")]
from support.desktop import Desktop  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    desktop = Desktop(folder)
    logic = desktop.load_module(checkout / "LungRecon/LungRecon.py").LungReconLogic()
    logic.set_patient(case / "ct.seg.nrrd", label="Released")
    logic.build_model(cohort)
    logic.save_model(out / "released.model", overwrite=True)
    logic.set_scope(case / "scope.yaml")
    logic.open_view(case / "view.json")
    logic.confirm_view()
    logic.train(case, "narrow", pictures=300)
    logic.align_by_hand(case / "frames/001.jpg")
    logic.save_patient(out / "released.patient", overwrite=True)
    logic.wait()
    assert desktop.scene.WriteToMRB(str(out / "released.mrb"))
    desktop.emit("aboutToQuit()")

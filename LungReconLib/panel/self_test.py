"""The whole job on the phantom, as "Reload and Test" and CTest run it. It clears the scene."""

import tempfile
import unittest
from collections.abc import Callable

import numpy as np

from LungReconLib.panel.logic import Logic


def run_self_test(test: unittest.TestCase, say: Callable[[str], None]) -> None:
    logic = Logic()
    logic.store.scene.Clear()
    test.assertTrue(logic.install_packages(), "The test needs LungRecon's packages.")

    say("Making the phantoms")
    sample = logic.load_sample()
    say("Building the collapse model")
    report = logic.build_model(sample["cohort"])
    test.assertEqual({pair["status"] for pair in report["pairs"]}, {"used"})
    say("Training")
    logic.confirm_view()
    logic.train(pictures=1500)

    say("Estimating")
    for frame, truth in zip(sample["frames"], sample["true_tumor"]):
        result = logic.estimate(frame)
        test.assertEqual(result["status"], "ok")
        test.assertLess(np.linalg.norm(result["points"]["tumor"] - truth), 10)
    logic.show_overlay()
    test.assertLess(logic.measurements()["tumor"]["depth_mm"], logic.measurements()["tumor"]["inflated_depth_mm"])
    with tempfile.TemporaryDirectory() as folder:
        test.assertTrue((logic.export(folder) / "overlay.png").exists())
    say("Test passed")

"""The panel on thorax-bench's case 07, in the stand-in desktop: its pauses, its sliders, and its times beside the
command line's. No view is drawn. Give another segmentation of a right lung to try the pauses on that.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import BENCH, LUNGRECON, run, timed, training_words

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.desktop import Desktop

ROUNDS = 1
CASE, COHORT = BENCH / "cases/case-07", BENCH / "cohort/right"


def main(folder):
    desktop = Desktop(folder)
    path = Path(__file__).parents[2] / "LungRecon/LungRecon.py"
    module, loading = timed(desktop.load_module, path)
    widget, opening = timed(desktop.open_module, module)
    print(f"loading at start-up {loading:.2f} s, opening {opening:.2f} s")
    panel, ui, logic = widget.panel, widget.panel.ui, widget.panel.logic

    def watched(name, action, until=lambda: panel.session.idle):
        """The time until the work is done, and the longest that the event loop was held meanwhile."""
        start = time.perf_counter()
        pause = timed(action)[1]
        while not until():
            pause = max(pause, timed(desktop.processEvents)[1])
            time.sleep(max(panel.session.jobs.pause_s, 0.005))  # Qt's own loop sleeps until the timer
        seconds = time.perf_counter() - start
        assert not (panel.session.jobs.last and panel.session.jobs.last.error), panel.session.jobs.last.error
        print(f"{name:22} {seconds:5.2f} s, longest pause {pause:.3f} s")
        return seconds

    def user_job_done():
        return not panel.session.jobs.busy

    def ignore(job):
        pass

    source = Path(sys.argv[1]) if len(sys.argv) > 1 else CASE / "ct.seg.nrrd"
    paths = sorted(source.glob("*.nii.gz")) if source.is_dir() else [source]
    nodes = [sys.modules["slicer"].util.loadSegmentation(str(path)) for path in paths]
    watched("reading the patient", lambda: logic.set_patient(nodes, "right", callback=ignore))
    panel.open(1)
    building = watched(
        "building the model", lambda: logic.build_model(COHORT, callback=ignore), lambda: logic.store.state.model
    )
    watched("fitting it to the lung", lambda: None)
    slider_rate("collapse slider", ui.collapseSlider, range(40, 140), desktop)
    ui.collapseSlider.setValue(100)
    panel.open(2)
    watched("scope", lambda: logic.set_scope(CASE / "scope.yaml", ignore))
    if source == CASE / "ct.seg.nrrd":
        logic.open_view(CASE / "view.json")
    logic.confirm_view()
    panel.open(3)
    logic.train(COHORT, "narrow", pictures=100)  # compiles the kernels, once per install
    logic.wait()
    training = {"panel": [], "console": [], "command line": []}
    model, patient = Path(folder, "model"), Path(folder, "patient")
    _, command_building = timed(run, *LUNGRECON, "build-model", COHORT, "--side", "right", "-o", model)
    for _ in range(ROUNDS):
        training["panel"].append(watched("training", ui.trainButton.click, user_job_done))
        watched("loading the patient", lambda: None)
        panel.open(3)
        training["console"].append(timed(logic.train)[1])
        logic.wait()
        training["command line"].append(
            timed(run, *LUNGRECON, *training_words("case-07", model, "fit"), "-o", patient)[1]
        )
    panel.open(4)
    frame = CASE / "paper/frames/000.jpg"
    step = logic.estimate if source == CASE / "ct.seg.nrrd" else logic.align_by_hand
    estimating = watched("estimating", lambda: step(frame, callback=ignore))
    _, command_estimating = timed(
        run, *LUNGRECON, "estimate", patient, frame, "--no-overlay", "-o", Path(folder, "out")
    )
    panel.open(5)
    rows = panel.sections[5].controls.rows
    slider_rate("camera slider", rows[0][1], range(-40, 40), desktop)
    slider_rate("collapse by hand", rows[6][1], range(-40, 40), desktop)
    watched("exporting", lambda: logic.export(Path(folder, "export"), ignore))
    if source == CASE / "ct.seg.nrrd":
        panel.open(4)
        clicks = [("lung", 480, 420), ("lung", 200, 480), ("wall", 480, 60), ("wall", 100, 100)]
        watched("first outline", lambda: logic.outline(frame, clicks[:3], ignore))
        watched("a further click", lambda: logic.outline(None, clicks, ignore))
        watched("another frame's outline", lambda: logic.outline(frame.with_stem("001"), clicks, ignore))
        logic.open_video(CASE / "sweep/sweep.mp4")
        watched("solving the sweep", lambda: logic.solve_video(ignore))
        video_rates(logic, desktop)

    print(f"build: panel {building:.1f} s, command line {command_building:.1f} s")
    print(
        f"train, median of {ROUNDS}:", ", ".join(f"{name} {np.median(times):.1f} s" for name, times in training.items())
    )
    print(f"one frame: panel {estimating:.2f} s, command line {command_estimating:.2f} s")
    desktop.emit("aboutToQuit()")


def video_rates(logic, desktop):
    """Frames that reach the views with an overlay, of 25 a second."""
    from LungReconLib.scene import nodes
    from LungReconLib.scope.video import Video

    pictures, shown = [x.picture for x in Video(CASE / "sweep/sweep.mp4").frames()], []
    logic.session.listeners.append(lambda: shown.append(logic.store.state.overlay.get("world_to_camera")))
    feed = nodes.add_frame(desktop.scene, "feed", pictures[0])
    for name, start in (("playing", logic.play), ("following a feed", lambda: logic.follow(feed))):
        start()
        shown.clear()
        began, sent = time.perf_counter(), 0
        while (due := int(25 * (time.perf_counter() - began))) < len(pictures):
            if due > sent:
                nodes.set_frame(feed, pictures[sent := due])
            desktop.processEvents()
            time.sleep(0.002)
        print(f"{name:22} {len({str(x) for x in shown if x}) / 6:5.0f} overlays a second")
    logic.close_video()


def slider_rate(name, slider, values, desktop):
    start = time.perf_counter()
    for value in values:
        slider.setValue(value)
        desktop.processEvents()
    print(f"{name:22} {len(values) / (time.perf_counter() - start):5.0f} updates a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(temporary)

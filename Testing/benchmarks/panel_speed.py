"""Each action of the panel in the stand-in desktop: its time, and the longest pause. No view is drawn.

speed.py runs it, with its folder and the name of the inputs there.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from common import timed
from support.desktop import Desktop


def main(work, inputs, folder):
    desktop = Desktop(folder)
    module, loading = timed(desktop.load_module, Path(__file__).parents[2] / "LungRecon/LungRecon.py")
    widget, opening = timed(desktop.open_module, module)
    print(f"loading at start-up {loading:.2f} s, opening {opening:.2f} s")
    panel, ui, logic, jobs = widget.panel, widget.panel.ui, widget.panel.logic, widget.panel.session.jobs

    def watched(name, step, *arguments):
        """The time until the panel is idle, and the longest that the event loop was held meanwhile."""
        start, (job, pause) = time.perf_counter(), timed(lambda: step(*arguments, callback=lambda job: None))
        while not panel.session.idle:
            pause = max(pause, timed(desktop.processEvents)[1])
            time.sleep(max(jobs.pause_s, 0.005))  # Qt's own loop sleeps until the timer
        assert not job.error, job.error
        print(f"{name:24} {time.perf_counter() - start:6.2f} s, longest pause {pause:.2f} s", flush=True)

    watched("reading the patient", logic.set_patient, inputs / "ct.seg.nrrd")
    panel.open(1)
    watched("building the model", logic.build_model, work / "cohort")
    slider_rate("collapse slider", ui.collapseSlider, range(40, 101), desktop)
    panel.open(2)
    watched("scope", logic.set_scope, work / "case/scope.yaml")
    watched("view", logic.open_view, work / "case/view.json")
    logic.confirm_view()
    panel.open(3)
    watched("training", logic.train)
    panel.open(4)
    frames = sorted((inputs / "frames").iterdir())
    watched("first estimate", logic.estimate, frames[0])
    watched("next estimate", logic.estimate, frames[1])
    print(f"{'  from the console':24} {timed(logic.estimate, frames[2])[1]:6.2f} s")
    panel.open(5)
    rows = panel.sections[5].controls.rows
    slider_rate("camera slider", rows[0][1], range(-20, 20), desktop)
    slider_rate("collapse by hand", rows[6][1], range(-20, 20), desktop)
    watched("exporting", logic.export, folder / "export")
    panel.open(4)
    scale = logic.store.get("chosen frame").GetImageData().GetDimensions()[0] / 1280
    clicks = [(role, scale * 640, scale * y) for role, y in (("lung", 420), ("wall", 120), ("lung", 600))]
    watched("first outline", logic.outline, frames[0], clicks[:2])
    watched("a further click", logic.outline, None, clicks)
    watched("another frame's outline", logic.outline, frames[1], clicks)
    watched("opening the video", logic.open_video, inputs / "sweep.mp4")
    watched("solving it", logic.solve_video)
    watched("seeking", logic.seek, 40)
    watched("exporting it", logic.export_video, folder / "export")
    video_rates(logic, desktop, inputs / "sweep.mp4")
    desktop.emit("aboutToQuit()")


def video_rates(logic, desktop, video):
    """Frames that reach the views with an overlay, of the sweep's 12.5 a second."""
    from LungReconLib.scene import nodes
    from LungReconLib.scope.video import Video

    pictures, shown = [x.picture for x in Video(video).frames()], []
    logic.session.listeners.append(lambda: shown.append(logic.store.state.overlay.get("world_to_camera")))
    feed = nodes.add_frame(desktop.scene, "feed", pictures[0])
    logic.seek(0)
    for name, start in (("playing", logic.play), ("following a feed", lambda: logic.follow(feed))):
        start()
        shown.clear()
        began, sent = time.perf_counter(), 0
        while (due := int(12.5 * (time.perf_counter() - began))) < len(pictures):
            if due > sent and name != "playing":
                nodes.set_frame(feed, pictures[sent := due])
            desktop.processEvents()
            time.sleep(0.002)
        print(f"{name:24} {len({str(x) for x in shown if x}) / 6:6.1f} overlays a second")
    logic.close_video()


def slider_rate(name, slider, values, desktop):
    start = time.perf_counter()
    for value in values:
        slider.setValue(value)
        desktop.processEvents()
    print(f"{name:24} {len(values) / (time.perf_counter() - start):6.0f} updates a second")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(*sys.argv[1:3]), Path(temporary))

import json
import signal
import time
from itertools import islice

import numpy as np
import pyigtl
import pytest
import slicer
from support.streams import Sender

from LungReconLib.core.errors import InputError
from LungReconLib.core.geometry import transformed
from LungReconLib.scene import nodes
from LungReconLib.scope.calibration import write_scope
from LungReconLib.scope.pictures import read_frame, write_picture
from LungReconLib.scope.video import Video
from LungReconLib.simulation.phantom_files import STEREO_SCOPE
from LungReconLib.simulation.phantom_frames import PhantomScope


def drawn(logic, name):
    if name != "pin":
        return logic.session.display.shows_drawn(logic.status.estimate())
    view, node = logic.session.display.scope_view.view, logic.store.scene.GetFirstNodeByName(name)
    return bool(
        node and node.GetDisplayNode().GetVisibility3D() and node.GetDisplayNode().IsDisplayableInView(view.GetID())
    )


def test_a_video_is_solved_played_scrubbed_pinned_and_exported(reopened, open_panel, desktop, sweep, phantom, tmp_path):
    reopened.set_region_limit(40)
    user, tumor = open_panel(), phantom.collapsed(phantom.nodule_centre[None], "upper")[0]
    user.ui.toolTabs.setCurrentIndex(2)
    user.press("openVideoButton", sweep[0])
    assert "right lung of Case 7" in desktop.questions[-1] and not drawn(reopened, "tumor")
    assert user.states()[4] == "no overlay yet" and "efused" not in user.ui.resultLabel.text
    user.press("solveButton")
    source = reopened.session.stream.source
    for index in (30, 12, 20):
        user.ui.videoSlider.setValue(index)
    desktop.run_until(lambda: source.index == 20)
    assert np.array_equal(nodes.frame_of(reopened.store.get("frame")), Video(sweep[0]).frame(20))
    assert drawn(reopened, "tumor")
    assert np.linalg.norm(reopened.result()["points"]["tumor"] - transformed(sweep[1][20], tumor)) < 6

    user.press("pinButton")
    user.press("playButton", wait=False)
    desktop.run_until(lambda: source.index >= 24)
    user.press("playButton", wait=False) if source.playing_from else None
    reopened.seek(26)
    assert drawn(reopened, "pin") and drawn(reopened, "tumor")
    user.press("resectionButton", wait=False)
    assert not drawn(reopened, "tumor")
    reopened.seek(27)
    assert drawn(reopened, "pin") and not drawn(reopened, "tumor")

    reopened.seek(4)
    reopened.start_resection()
    user.settle()
    user.press("exportVideoButton", tmp_path)
    assert len(Video(tmp_path / "Case 7 sweep/overlay.mp4")) == len(sweep[1])
    frames = json.loads((tmp_path / "Case 7 sweep/estimates.json").read_text())["frames"]
    assert [x["status"] for x in frames[2:6]] == ["ok", "ok", "refused", "refused"]
    reopened.session.jobs.warm.stop()
    assert not reopened.video_is_solved()


def test_a_feed_is_followed_by_its_newest_frame_and_an_old_overlay_goes(reopened, desktop, sweep, monkeypatch):
    from LungReconLib.panel.steps import video

    pictures = [x.picture for x in Video(sweep[0]).frames()]
    feed, jobs = nodes.add_frame(desktop.scene, "feed", pictures[0]), reopened.session.jobs
    monkeypatch.setattr(video, "MOST_AGE_S", 600)  # so that this machine's speed does not matter
    reopened.follow(feed)
    desktop.run_until(lambda: drawn(reopened, "tumor"))
    for picture in pictures[1:4]:
        nodes.set_frame(feed, picture)
        desktop.processEvents()
        assert len(jobs.queue) <= 2
    desktop.run_until(lambda: np.array_equal(nodes.frame_of(reopened.store.get("frame")), pictures[3]))
    assert drawn(reopened, "tumor")
    monkeypatch.undo()
    time.sleep(0.5)
    desktop.run_until(lambda: not drawn(reopened, "tumor"), 10)
    assert "half a second" in reopened.status.why_no_estimate()
    reopened.start_resection()
    still = reopened.freeze()
    assert reopened.session.stream.source is None and reopened.store.get("chosen frame") is still
    reopened.follow(feed)
    desktop.run_until(lambda: "the resection has started" in reopened.status.why_no_estimate())


def test_a_source_that_is_not_confirmed_gets_no_overlay(reopened, desktop, sweep, monkeypatch):
    monkeypatch.setattr(desktop, "consent", False)
    with pytest.raises(InputError, match="have not been confirmed"):
        reopened.follow(nodes.add_frame(desktop.scene, "feed", Video(sweep[0]).frame(0)))
    assert reopened.session.stream.source is None and not drawn(reopened, "tumor")


def test_a_compressed_feed_goes_on_after_its_first_frame(reopened, desktop, sweep):
    slicer.vtkStreamingVolumeCodecFactory.GetInstance().RegisterStreamingCodec(codec := slicer.vtkRawRGBVolumeCodec())
    feed, video = desktop.scene.AddNode(slicer.vtkMRMLStreamingVolumeNode()), Video(sweep[0])
    for n in range(3):
        frame = slicer.vtkStreamingVolumeFrame()
        assert codec.EncodeImageData(nodes.add_frame(desktop.scene, "sent", video.frame(n)).GetImageData(), frame)
        feed.SetAndObserveFrame(frame)
        reopened.follow(feed) if n == 0 else None
        desktop.run_until(lambda: not (reopened.session.stream.source.due or reopened.session.jobs.queue))
        assert np.array_equal(nodes.frame_of(reopened.store.get("frame")), video.frame(n))


def test_an_openigtlink_sender_is_followed_through_a_change_of_size_until_it_disconnects(
    reopened, desktop, sweep, monkeypatch
):
    """Slicer's connector is an extension of the desktop. A pyigtl client stands in for it, and fills the node."""
    from LungReconLib.panel.steps import video

    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pyigtl would keep Ctrl-C for itself
    server, shown = pyigtl.OpenIGTLinkServer(port=0), []
    client = pyigtl.OpenIGTLinkClient(port=server.server_address[1])
    feed = desktop.scene.AddNewNodeByClass("vtkMRMLVectorVolumeNode")
    try:
        with monkeypatch.context() as slow:
            slow.setattr(video, "MOST_AGE_S", 600)  # so that this machine's speed does not matter
            for frame in islice(Video(sweep[0]).frames(), 18):
                sent = frame.picture.repeat(2, axis=0).repeat(2, axis=1) if frame.index else frame.picture
                server.send_message(pyigtl.ImageMessage(sent[None], device_name="Scope"), wait=False)
                slicer.util.updateVolumeFromArray(feed, client.wait_for_message("Scope", 30).image)
                reopened.follow(feed) if frame.index == 0 else None
                desktop.run_until(lambda: not (reopened.session.stream.source.due or reopened.session.jobs.queue))
                assert np.array_equal(nodes.frame_of(reopened.store.get("frame")), sent)
                shown.append(drawn(reopened, "tumor"))
    finally:
        client.stop()
        server.stop()
    assert shown[0] and not shown[1] and any(shown[2:]), reopened.status.why_no_estimate()
    desktop.run_until(lambda: not drawn(reopened, "tumor"), 10)


def test_a_deep_feed_does_not_flicker(logic, desktop):
    node, pixels = desktop.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), np.full((1, 20, 30), 1600, np.uint16)
    for glint in (4095, 1600, 1023):
        pixels[0, 0, 0] = glint
        slicer.util.updateVolumeFromArray(node, pixels if glint > 1500 else pixels.clip(0, glint))
        assert nodes.frame_of(node)[5, 5, 0] == min(glint, 1600) // 16


def test_a_stream_is_followed_recorded_and_pinned_and_a_stall_takes_the_overlay(
    reopened, open_panel, desktop, sweep, tmp_path, monkeypatch
):
    from LungReconLib.panel.steps import video

    monkeypatch.setattr(video, "MOST_AGE_S", 600)  # so that this machine's speed does not matter
    user = open_panel()
    user.ui.toolTabs.setCurrentIndex(2)
    with Sender([x.picture for x in islice(Video(sweep[0]).frames(), 4)]) as sender:
        user.ui.cardCombo.setEditText(sender.address)
        user.press("connectButton", wait=False)
        desktop.run_until(lambda: drawn(reopened, "tumor"))
        folder = reopened.record(tmp_path)
        reopened.pin([330, 260])
        desktop.run_until(lambda: drawn(reopened, "pin"))
        sender.stalled.set()
        monkeypatch.undo()
        desktop.run_until(lambda: not drawn(reopened, "tumor"), 10)
        reopened.close_video()
        user.settle()
    lines = (folder / "estimates.jsonl").read_text().splitlines()
    assert len(Video(folder / "video.mkv")) == len(Video(folder / "overlay.mkv")) == len(lines)
    assert "click" in json.loads(lines[-1])["pins"]


def test_a_stereo_pair_is_estimated_measured_and_exported_as_it_came(reopened, phantom, sweep, tmp_path):
    camera, pose = PhantomScope(phantom, STEREO_SCOPE, 300), sweep[1][0]
    left, right = (camera.picture(x)[0] for x in (pose, STEREO_SCOPE.right.from_left @ pose))
    write_picture(tmp_path / "both.png", np.vstack([left, right]))
    write_scope(tmp_path / "stereo.yaml", STEREO_SCOPE)
    reopened.set_scope(tmp_path / "stereo.yaml")
    with pytest.raises(InputError, match="stereo picture"):
        reopened.estimate(tmp_path / "both.png")
    reopened.set_eyes("top-bottom")
    assert reopened.estimate(tmp_path / "both.png")["stereo"]
    assert read_frame(reopened.export(tmp_path) / "overlay.png").shape == (720, 640, 3)
    packed = reopened.ruler([250, 300], [400, 300])
    assert reopened.estimate(
        *(nodes.add_frame(reopened.store.scene, "eye", x) if x is not None else None for x in (left, None, right))
    )["stereo"]
    assert reopened.ruler([250, 300], [400, 300]) == pytest.approx(packed, abs=0.1)
    assert (reopened.export(tmp_path) / "overlay-right.png").exists()

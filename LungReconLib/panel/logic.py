"""The steps under the names by which the panel and the Python console call them. docs/console.md is the reference."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Concatenate

from LungReconLib.client.jobs import Job, Work
from LungReconLib.panel.session import Session, session
from LungReconLib.panel.steps import (
    base,
    collapse,
    export,
    frame,
    measure,
    outline,
    overlay,
    patient,
    sample,
    training,
    video,
    view,
)


def _at_once[**P, T](step: Callable[Concatenate[Session, P], T]) -> Callable[Concatenate["Logic", P], T]:
    return wraps(step)(lambda logic, *arguments, **keywords: step(logic.session, *arguments, **keywords))


def _job(title: str, step: Callable[..., Work[Any]], stages: Mapping[str, float] | None = None) -> Callable[..., Any]:
    """It blocks and returns its result. Given a callback, it returns its Job at once."""

    @wraps(step)
    def run(logic: "Logic", *arguments: Any, callback: Callable[[Job], None] | None = None, **keywords: Any) -> Any:
        return logic.session.run(title, step(logic.session, *arguments, **keywords), callback, stages)

    return run


class Logic:
    """Every step, on the one scene."""

    def __init__(self) -> None:
        self.session = session()
        self.session.look_for_packages()
        self.store, self.status = self.session.store, self.session.status

    install_packages = _at_once(base.install_packages)
    wait = _job("Reading the segmentation", base.wait)
    cancel = _at_once(base.cancel)
    show_layout = _at_once(base.show_layout)

    load_sample = _job("Making the sample", sample.load_sample)

    set_patient = _job("Reading the segmentation", patient.set_patient)
    add_to_patient = _job("Reading the segmentation", patient.add_to_patient)
    set_side = _at_once(patient.set_side)
    set_label = _at_once(patient.set_label)
    set_role = _at_once(patient.set_role)
    add_nodule = _at_once(patient.add_nodule)
    place_nodule = _at_once(patient.place_nodule)
    change_nodule = _at_once(patient.change_nodule)
    remove_nodule = _at_once(patient.remove_nodule)

    open_model = _job("Opening the model", collapse.open_model)
    build_model = _job("Building the model", collapse.build_model, collapse.BUILDING)
    save_model = _at_once(collapse.save_model)
    use_no_model = _at_once(collapse.use_no_model)
    set_cone_beam = _job("Registering the cone-beam CT", collapse.set_cone_beam)
    use_no_cone_beam = _at_once(collapse.use_no_cone_beam)
    evaluate = _job("Evaluating", collapse.evaluate, {**collapse.BUILDING, "Evaluating patients": 1000})
    set_collapse = _at_once(collapse.set_collapse)

    set_scope = _job("Reading the scope", view.set_scope)
    calibrate = _job("Calibrating", view.calibrate)
    set_eyes = _at_once(view.set_eyes)
    set_ports = _at_once(view.set_ports)
    set_scope_angle = _at_once(view.set_scope_angle)
    open_view = _job("Reading the view", view.open_view)
    save_view = _at_once(view.save_view)
    set_view = _at_once(view.set_view)
    propose_view = _at_once(view.propose_view)
    view_from_camera = _at_once(view.view_from_camera)
    confirm_view = _at_once(view.confirm_view)
    keep_view = _at_once(view.keep_view)
    drop_view = _at_once(view.drop_view)

    train = _job("Training", training.train)
    open_patient = _job("Opening the patient", training.open_patient)
    save_patient = _at_once(training.save_patient)
    check_readiness = _job("Checking", training.check_readiness)

    load_frame = _job("Loading the frame", frame.load_frame)
    choose_frame = _at_once(frame.choose_frame)
    choose_right = _at_once(frame.choose_right)
    show_frame = _at_once(frame.show_frame)
    set_landmark = _at_once(frame.set_landmark)
    place_landmark = _at_once(frame.place_landmark)
    remove_landmark = _at_once(frame.remove_landmark)

    get_outlining_models = _job("Finding the models", outline.get_outlining_models)
    prepare_clicks = _job("Reading the frame", outline.prepare_clicks)
    place_clicks = _at_once(outline.place_clicks)
    outline_as_before = _job("Outlining", outline.outline_as_before)
    clear_outline = _at_once(outline.clear_outline)
    edit_outline = _at_once(outline.edit_outline)
    learn_from_outline = _job("Learning from the outline", outline.learn_from_outline)
    forget_outlines = _at_once(outline.forget_outlines)
    keep_outline = _job("Keeping the example", outline.keep_outline)
    outline = _job("Outlining", outline.outline)

    estimate = _job("Estimating", overlay.estimate)
    align_by_hand = _job("Preparing the frame", overlay.align_by_hand)
    result = _at_once(overlay.result)
    show_overlay = _at_once(overlay.show_overlay)
    measurements = _at_once(overlay.measurements)
    set_region_limit = _at_once(overlay.set_region_limit)
    set_preset = _at_once(overlay.set_preset)
    move_wedge = _at_once(overlay.move_wedge)
    recalibrate_regions = _at_once(overlay.recalibrate_regions)
    ruler = _job("Measuring", measure.ruler)
    cut_margins = _job("Measuring", measure.cut_margins)
    adjust = _at_once(overlay.adjust)
    undo = _at_once(overlay.undo)

    open_video = _job("Opening the video", video.open_video)
    follow = _job("Connecting", video.follow)
    sources = _job("Looking for capture cards", video.sources)
    connect = _job("Connecting", video.connect)
    record = _job("Recording", video.record)
    close_video = _at_once(video.close_video)
    freeze = _at_once(video.freeze)
    solve_video = _job("Solving the video", video.solve_video)
    video_is_solved = _at_once(video.video_is_solved)
    seek = _job("Showing the frame", video.seek)
    scrub = _at_once(video.scrub)
    play = _at_once(video.play)
    pin = _job("Pinning", video.pin)
    start_resection = _at_once(video.start_resection)
    export_video = _job("Exporting the video", video.export_video)

    keep_example = _job("Keeping the example", export.keep_example)
    export = _job("Exporting", export.export)

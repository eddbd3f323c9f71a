"""The user's steps, as jobs: see `client.jobs`."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np
import slicer

from LungReconLib.client.jobs import Job, Request, Work
from LungReconLib.core.camera import View, optics_to_json
from LungReconLib.core.errors import InputError, reading
from LungReconLib.core.estimate import Estimate, Refusal, frame_record
from LungReconLib.core.files import replacing, unused_name, visible
from LungReconLib.core.geometry import Array
from LungReconLib.core.names import meaning_of
from LungReconLib.core.roles import REGION
from LungReconLib.core.settings import Settings
from LungReconLib.core.structure import Structure
from LungReconLib.panel import desktop
from LungReconLib.panel.selection import add_segmentations, choose_segmentations, lend_to_sample, note_samples_settings
from LungReconLib.panel.session import Session
from LungReconLib.panel.status import key_of, overlay_of
from LungReconLib.scene import charts, nodes
from LungReconLib.scene.layouts import show_charts
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import Inputs, segments_of

Source = Any  # a node, or a path
_NETWORKS = {"fit": ("Learning to guess", "Learning to see"), "paper": ("Training the VAE", "Training the CNN")}
_LOADABLE = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")


def require(reason: str | None) -> None:
    if reason:
        raise InputError(reason)


def is_path(source: Source) -> TypeGuard[str | Path]:
    return isinstance(source, str | Path)


def _sample_folder() -> Path:
    return desktop.cache_folder() / "LungReconSample"


def _file_name(text: str) -> str:
    return "".join(c if c.isalnum() or c in " -_" else "_" for c in text).strip()[:60] or "unnamed"


class Steps:
    def __init__(self, session: Session) -> None:
        self.session, self.store, self.status, self.upkeep = session, session.store, session.status, session.upkeep

    def _ready(self) -> Work:
        require(self.status.why_no_worker())
        yield from self.upkeep.everything()

    def set_patient(self, sources: Sequence[Source], side: str | None, label: str | None, adding: bool = False) -> Work:
        chosen: list[Node] = []
        for source in sources:
            for item in _segmentation_files(Path(source)) if is_path(source) else [source]:
                chosen.append(desktop.load_segmentation(Path(item)) if is_path(item) else item)
                yield None
        if not all(node.IsA("vtkMRMLSegmentationNode") for node in chosen):
            raise InputError("Give segmentation nodes or files. Convert a labelmap volume in the Data module first.")
        (add_segmentations if adding else choose_segmentations)(self.session, chosen)
        state = self.store.state
        state.side, state.label = state.side if adding else side or "", state.label if label is None else label
        self.session.changed()
        yield from self.upkeep.everything()
        return state.found

    def load_sample(self) -> Work:
        require(self.status.why_no_worker())
        folder = _sample_folder()
        truth = yield Request("sample", {"folder": folder}, own_process=True)
        case, state = folder / "case", self.store.state
        desktop.load_volume(case / "scan.nrrd").SetName("Phantom CT")
        yield None
        segmentation = desktop.load_segmentation(case / "ct.seg.nrrd")
        segmentation.SetName("Phantom")
        yield from self.set_patient([segmentation], None, "Phantom")
        lend_to_sample(self.store)
        state.cohort = state.examples = str(folder / "cohort")
        state.camera_range = "narrow"
        frames = []
        for name in truth:
            frames.append((yield from self.load_frame(case / "frames" / f"{name}.jpg")))
        self.choose_frame(frames[0])
        yield from self.set_scope(case / "scope.yaml")
        note_samples_settings(self.store)
        yield from self.set_view_file(case / "view.json")
        return {"cohort": folder / "cohort", "frames": frames, "true_tumor": list(truth.values())}

    def open_model(self, path: Path, name: str, report: dict[str, Any] | None = None, sample: bool = False) -> Work:
        require(self.status.why_no_worker())
        about = yield Request("describe_model", {"path": path})
        self.store.keep_file("model", "LungRecon collapse model", path)
        self.store.state.model, self.store.state.coefficients = {"name": name, "sample": sample, **about}, [1.0]
        charts.show_model(self.store, about["variance"], report)
        show_charts(self.store.scene, self.store.get("variance chart"), self.store.get("fit table"))
        self.session.changed()
        yield from self.upkeep.everything()
        return report or about

    def build_model(self, cohort: Path | None, pairs: Sequence[tuple[Node, Node, bool]], side: str | None) -> Work:
        yield from self._ready()
        require(None if side else self.status.why_not_build())
        folder, exported = self.upkeep.new_folder(), dict[str, Any]()
        for n, (ct, cbct, aligned) in enumerate(pairs):
            files = {"ct": folder / f"ct-{n}", "cbct": folder / f"cbct-{n}"}
            for node, path in zip((ct, cbct), files.values()):
                yield from Inputs(segments_of([node])).export(path)
            exported[unused_name(ct.GetName(), exported)] = {**files, "aligned": aligned}
        arguments = {"cohort": cohort, "pairs": exported, "side": side or self.status.side, "output": folder / "model"}
        report = yield Request("build_model", arguments, own_process=True)
        if cohort:
            self.store.state.cohort = str(cohort)
        name, sample = cohort.name if cohort else "pairs in the scene", cohort == _sample_folder() / "cohort"
        yield from self.open_model(folder / "model", name, report, sample)
        shutil.rmtree(folder)
        return report

    def set_cone_beam(self, source: Source, aligned: bool | None) -> Work:
        """The scene keeps a copy, so later edits of the segmentation count once it is chosen again."""
        yield from self._ready()
        require(self.status.why_no_lung())
        node = desktop.load_segmentation(Path(source)) if is_path(source) else source
        require(
            "That is the patient's CT. Choose the cone-beam CT." if node in self.store.nodes("segmentation") else None
        )
        folder = self.upkeep.new_folder() / "segments"
        yield from Inputs(segments_of([node])).export(folder)
        packed = yield Request("pack", {"folder": folder})
        self.store.keep_file("cone beam", "LungRecon cone-beam CT", packed)
        aligned = bool(node.GetParentTransformNode()) if aligned is None else aligned
        self.store.state.cone_beam = {"name": node.GetName(), "aligned": aligned, "key": key_of(str(packed))}
        shutil.rmtree(folder.parent)
        self.session.changed()
        yield from self.upkeep.everything()
        require(self.status.why_no_plan())

    def evaluate(self, cohort: Path, side: str | None, settings: Settings, report: Path) -> Work:
        yield from self._ready()
        require(None if side else self.status.why_not_build())
        arguments = {"cohort": cohort, "side": side or self.status.side, "settings": settings, "output": report}
        return (yield Request("evaluate", arguments, own_process=True))

    def set_scope(self, source: Path | float) -> Work:
        require(self.status.why_no_worker())
        found = yield Request("optics", {"source": source})
        nodes.set_frame(self.store.own("field", "vtkMRMLVectorVolumeNode", "LungRecon field"), found["picture"])
        self.store.state.optics = {
            "optics": optics_to_json(found["optics"]),
            "pinhole": found["pinhole"].to_json(),
            "rim": found["rim"],
            "name": source.name if isinstance(source, Path) else f"{source:g}° field of view",
        }
        self.session.changed()

    def set_view_file(self, path: Path) -> Work:
        yield from self._ready()
        self.upkeep.set_view((yield Request("read_view", {"path": path})), own=True)
        self.session.changed()

    def train(self, examples: Path | None, settings: Settings) -> Work:
        yield from self._ready()
        lung = None if self.status.why_not_train() else (yield from self.upkeep.lung_files())
        require(self.status.why_not_train())
        status, state, output = self.status, self.store.state, self.upkeep.new_folder() / "patient"
        record = {"for": status.training_key, "anatomy": state.anatomy}
        confirmed = state.view["confirmed"]
        views = [View.from_json(x) for x in (*state.more_views, *[confirmed] * (confirmed not in state.more_views))]
        plot = charts.LossPlot(self.store, _NETWORKS[settings.method])
        show_charts(self.store.scene, self.store.get("loss chart"), None)
        arguments: dict[str, Any] = {"lung": lung, "optics": status.optics, "views": views, "examples": examples}
        arguments |= {"label": status.label, "settings": settings, "output": output}
        record |= yield Request("train", arguments, own_process=True, on_progress=plot.add)
        self.store.keep_file("patient", "LungRecon trained patient", output)
        state.overlay = {} if state.overlay.get("patient") else state.overlay  # it was the replaced patient's
        state.trained = {**record, "key": key_of(str(output))}
        self.session.changed()
        yield None
        shutil.rmtree(output.parent)
        self.session.jobs.add(Job("Getting ready to estimate", self._load_patient(), automatic=True))

    def _patient_file(self) -> Path:
        return self.upkeep.stored_file("patient", self.store.state.trained["key"])

    def _load_patient(self) -> Work:
        yield Request("load_patient", {"lung": (yield from self.upkeep.lung_files()), "path": self._patient_file()})

    def load_frame(self, path: Path) -> Work:
        require(self.status.why_no_worker())
        node = nodes.add_frame(self.store.scene, path.stem, (yield Request("read_frame", {"path": path})))
        self.choose_frame(node)
        return node

    def choose_frame(self, node: Node | None) -> None:
        if node is not self.store.get("chosen frame"):
            self.store.set("chosen frame", [node])
            self.store.set("chosen mask", [])  # it was the other frame's
            self.session.changed()

    def estimate(self, frame: Source | None, mask: Source | None, by_hand: bool) -> Work:
        """By hand, the overlay starts from the planned view, and no training is needed."""
        yield from self._ready()
        status, store = self.status, self.store
        require((status.why_no_plan() or status.why_no_optics()) if by_hand else status.why_not_estimate())
        store.state.overlay = {}  # however this ends, the last frame's overlay must not pass for this one's
        self.session.changed()
        if is_path(frame):
            frame = yield from self.load_frame(Path(frame))
        self.choose_frame(frame := frame or store.get("chosen frame"))
        require(None if frame else "Choose a frame in step 5.")
        assert frame
        if mask is not None and not is_path(mask):
            store.set("chosen mask", [mask])
        labels: Path | Array | None = Path(mask) if is_path(mask) else None
        if labels is None and (mask := store.get("chosen mask")):
            labels = nodes.pixels_of(mask)[..., 0].astype(np.int32)
        key, plan_key, pixels = status.overlay_key, status.plan_key, nodes.frame_of(frame)
        arguments = {"patient": None if by_hand else self._patient_file(), "frame": pixels, "mask": labels}
        found = yield Request("estimate", {**arguments, "optics": status.optics})
        result = found["result"]
        if by_hand:
            view = status.view()
            require(None if view else "Plan the view in step 3.")
            assert view
            result = Estimate(np.array(store.state.coefficients), view.world_to_camera(), by_hand=True)
        nodes.set_frame(store.own("frame", "vtkMRMLVectorVolumeNode", "LungRecon frame"), pixels)
        nodes.set_frame(
            store.own("undistorted frame", "vtkMRMLVectorVolumeNode", "LungRecon undistorted frame"), found["picture"]
        )
        overlay = {"for": key, "name": frame.GetName(), "pinhole": found["pinhole"].to_json(), "rim": found["rim"]}
        if isinstance(result, Refusal):
            overlay["refusal"] = result.reason
        else:
            overlay |= overlay_of(result)
        overlay |= {"plan": plan_key, "patient": None if by_hand else store.state.trained["key"]}
        store.state.overlay, store.state.showing = overlay, "overlay"
        try:
            yield from self.upkeep.shape_overlay()
        except BaseException:
            store.state.overlay = {}
            raise
        self.session.changed()
        return self.record()

    def _result(self) -> Estimate | Refusal:
        require(self.status.why_no_result())
        return self.status.estimate() or Refusal(self.store.state.overlay["refusal"])

    def take_estimated_shape(self) -> None:
        """The models then have the estimate's shape, whatever the sliders of step 2 say."""
        if self.store.state.showing != "overlay":
            self.store.state.showing = "overlay"
            self.session.changed()

    def record(self) -> dict[str, Any]:
        result, display = self._result(), self.session.display
        self.take_estimated_shape()
        name, centres = self.store.state.overlay["name"], display.models.nodule_centres()
        covariances = {nodule: region.covariance for nodule, region in self.status.regions().items()}
        return frame_record(name, result, display.remaining_volume, centres, covariances, bool(display.unsure))

    def _overlay_arguments(self) -> Work:
        frame = self.store.get("frame")
        require(None if frame else "The frame has been deleted from the scene. Estimate it again.")
        return {
            "lung": (yield from self.upkeep.lung_files()),
            "patient": self.upkeep.overlays_patient(),
            "frame": nodes.frame_of(frame),
            "optics": self.status.optics,
        }

    def keep_example(self, folder: Path) -> Work:
        yield from self._ready()
        require(self.status.why_no_estimate())
        arguments = yield from self._overlay_arguments()
        path = yield Request("keep_example", {**arguments, "estimate": self._result(), "folder": folder})
        self.store.state.examples = self.store.state.examples or str(folder)
        self.session.changed()
        return path

    def export(self, parent: Path) -> Work:
        """Into a new folder, so that no earlier export is replaced."""
        yield from self._ready()
        require(self.status.why_no_result())
        arguments, models, name = (
            (yield from self._overlay_arguments()),
            self.session.display.models,
            self.store.state.overlay["name"],
        )
        display = self.session.display
        self.take_estimated_shape()
        parent.mkdir(parents=True, exist_ok=True)
        folder = parent / unused_name(
            _file_name(f"{self.status.label} {name}"), {path.name for path in parent.iterdir()}
        )
        result, structures = self._result(), [(models.structure(node), node) for node in models.nodes()]
        hidden = [[x.role, x.name] for x, node in structures if not node.GetDisplayNode().GetVisibility()]
        with replacing(folder) as aside:
            aside.mkdir()
            arguments |= {"label": self.status.label, "name": name, "result": result, "hidden": hidden, "folder": aside}
            yield Request("export", {**arguments, "margins_mm": self.upkeep.margins_mm()})
            if isinstance(result, Estimate):
                shown = [
                    x for x, _ in structures if not display.withholds(x) and (x.role != REGION or result.uncertainty)
                ]
                yield from _write_models(aside, shown, result)
        return folder


def _write_models(folder: Path, structures: Sequence[Structure], estimate: Estimate) -> Work:
    written: set[str] = set()
    for structure in structures:
        title = unused_name(_file_name(nodes.title_of(structure.name, structure.role)).lower(), written)
        written.add(title)
        mesh = structure.collapsed(estimate.coefficients)
        node, storage = slicer.vtkMRMLModelNode(), slicer.vtkMRMLModelStorageNode()
        node.SetAndObservePolyData(nodes.polydata(mesh.vertices, mesh.triangles))
        storage.SetFileName(str(folder / f"{title}.stl"))
        if not storage.WriteData(node):
            raise InputError(f"{title}.stl: could not be written. Check the disk's free space.")
        yield None


def _segmentation_files(path: Path) -> list[Path]:
    """Of a folder: those that are named for a role, or have names inside."""
    with reading(path, "a segmentation or a folder of them"):
        if not path.is_dir():
            return [path]
        files = [file for file in visible(path) if file.name.lower().endswith(_LOADABLE)]
    files = [file for file in files if ".seg." in file.name.lower() or meaning_of(file.name.split(".")[0])]
    require(None if files else f"{path}: holds no .seg.nrrd, and no mask that is named for a part of the lung.")
    return files

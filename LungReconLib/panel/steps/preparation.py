"""The steps before surgery: from a segmentation to a trained patient."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from LungReconLib.client.jobs import Job, Request, Work
from LungReconLib.core.camera import View, optics_to_json
from LungReconLib.core.errors import InputError
from LungReconLib.core.files import unused_name
from LungReconLib.core.settings import Settings
from LungReconLib.panel import desktop
from LungReconLib.panel.selection import add_segmentations, choose_segmentations, lend_to_sample, note_samples_settings
from LungReconLib.panel.status import key_of
from LungReconLib.panel.steps.base import Source, is_path, require
from LungReconLib.panel.steps.video import VideoSteps
from LungReconLib.scene import charts, nodes
from LungReconLib.scene.layouts import show_charts
from LungReconLib.scene.nodes import Node
from LungReconLib.scene.segmentations import Inputs, segments_of

_NETWORKS = {
    "fit": ("Training the pose network", "Fine-tuning the segmentation network"),
    "paper": ("Training the VAE", "Training the CNN"),
}


def _sample_folder() -> Path:
    return desktop.cache_folder() / "LungReconSample"


class Steps(VideoSteps):
    def set_patient(self, sources: Sequence[Source], side: str | None, label: str | None, adding: bool = False) -> Work:
        chosen = [source for source in sources if not is_path(source)]
        chosen += yield from self._loaded([Path(source) for source in sources if is_path(source)])
        if not all(node.IsA("vtkMRMLSegmentationNode") for node in chosen):
            raise InputError("Give segmentation nodes or files. Convert a labelmap volume in the Data module first.")
        (add_segmentations if adding else choose_segmentations)(self.session, chosen)
        state = self.store.state
        state.side, state.label = state.side if adding else side or "", state.label if label is None else label
        self.session.changed()
        yield from self.derived.everything()
        return state.found

    def _loaded(self, paths: Sequence[Path]) -> Work:
        if not paths:
            return []
        require(self.status.why_no_worker())
        folder, loaded = self.derived.new_folder(), []
        for file in (yield Request("for_slicer", {"paths": paths, "folder": folder})):
            loaded.append(node := desktop.load_segmentation(file))
            if file.is_relative_to(folder):  # or Slicer would offer to save it there
                self.store.scene.RemoveNode(node.GetStorageNode())
            yield None
        shutil.rmtree(folder)
        return loaded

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
        yield from self.derived.everything()
        return report or about

    def build_model(self, cohort: Path | None, pairs: Sequence[tuple[Node, Node, bool]], side: str | None) -> Work:
        yield from self._ready()
        require(None if side else self.status.why_not_build())
        folder, exported = self.derived.new_folder(), dict[str, Any]()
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
        scan = (yield from self._loaded([Path(source)])) if is_path(source) else [source]
        require(
            "That is the patient's CT. Choose the cone-beam CT." if source in self.store.nodes("segmentation") else None
        )
        node, folder = scan[0], self.derived.new_folder() / "segments"
        yield from Inputs(segments_of(scan)).export(folder)
        packed = yield Request("pack", {"folder": folder})
        self.store.keep_file("cone beam", "LungRecon cone-beam CT", packed)
        aligned = bool(node.GetParentTransformNode()) if aligned is None else aligned
        self.store.state.cone_beam = {"name": node.GetName(), "aligned": aligned, "key": key_of(str(packed))}
        shutil.rmtree(folder.parent)
        self.session.changed()
        yield from self.derived.everything()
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
        self.store.state.trained.pop("anchored", None)
        self.store.state.optics = {
            "optics": optics_to_json(found["optics"]),
            "pinhole": found["pinhole"].to_json(),
            "rim": found["rim"],
            "name": source.name if isinstance(source, Path) else f"{source:g}° field of view",
        }
        self.session.changed()

    def calibrate(self, source: Path, board: Sequence[float], output: Path) -> Work:
        require(self.status.why_no_worker())
        report = yield Request("calibrate", {"source": source, "board": board, "output": output})
        yield from self.set_scope(output)
        self.store.state.optics["report"] = report
        self.session.changed()
        return report

    def set_view_file(self, path: Path) -> Work:
        yield from self._ready()
        self.derived.set_view((yield Request("read_view", {"path": path})), own=True)
        self.session.changed()

    def train(self, examples: Path | None, settings: Settings) -> Work:
        yield from self._ready()
        lung = None if self.status.why_not_train() else (yield from self.derived.lung_files())
        require(self.status.why_not_train())
        status, state, output = self.status, self.store.state, self.derived.new_folder() / "patient"
        record = {"for": status.training_key, "anatomy": state.anatomy}
        confirmed = state.view["confirmed"]
        views = [View.from_json(x) for x in (*state.more_views, *[confirmed] * (confirmed not in state.more_views))]
        plot = charts.LossPlot(
            self.store, _NETWORKS[settings.method][: 1 if settings.method == "fit" and not examples else 2]
        )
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

    def _load_patient(self) -> Work:
        yield Request("load_patient", {"lung": (yield from self.derived.lung_files()), "path": self._patient_file()})

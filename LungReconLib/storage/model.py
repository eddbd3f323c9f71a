"""A collapse model as it is stored. It is meant to be passed on, so it holds no name, path or picture."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from LungReconLib.deformation.model import MOST_COMPONENTS, ShapeModel
from LungReconLib.registration.layouts import VERTICES
from LungReconLib.storage.archive import Archive, loading, save


@dataclass(frozen=True)
class Model:
    side: str
    layouts: dict[str, ShapeModel]
    pairs: int
    inputs_digest: str


def layouts_digest(layouts: Mapping[str, ShapeModel]) -> str:
    """Of a model that has no file."""
    return hashlib.sha256(b"".join(shape.modes.tobytes() for shape in layouts.values())).hexdigest()


def save_model(path: Path, model: Model) -> None:
    manifest = {
        "side": model.side,
        "pairs": model.pairs,
        "inputs_digest": model.inputs_digest,
        "settings": {"vertices": VERTICES, "most_components": MOST_COMPONENTS, "seed": 0},
        "layouts": {layout: list(shape.template.meshes) for layout, shape in model.layouts.items()},
    }
    archive = Archive(manifest, {})
    for layout, shape in model.layouts.items():
        archive.put_surfaces(layout, shape.template)
        archive.arrays.update(
            {f"{layout}.modes": shape.modes, f"{layout}.variance_explained": shape.variance_explained}
        )
    save(path, "model", archive)


def load_model(path: Path) -> Model:
    with loading(path, "model") as archive:
        manifest, arrays = archive.manifest, archive.arrays
        layouts = {
            layout: ShapeModel(
                archive.surfaces(layout, names), arrays[f"{layout}.modes"], arrays[f"{layout}.variance_explained"]
            )
            for layout, names in manifest["layouts"].items()
        }
        return Model(manifest["side"], layouts, manifest["pairs"], manifest["inputs_digest"])

"""Opens the module, or runs its self-test, in the stand-in desktop: run_module.py open|test PATH/LungRecon.py"""

import sys
import tempfile
import unittest
from pathlib import Path

WORKERS_ONLY = {
    "cv2",
    "filelock",
    "isal",
    "matplotlib",
    "nibabel",
    "numba",
    "safetensors",
    "skimage",
    "threadpoolctl",
    "torch",
    "tqdm",
}


def main(action, module_path):
    # Slicer has no installed copy of the library: the module has to find its own.
    sys.meta_path[:] = [finder for finder in sys.meta_path if "__editable__" not in getattr(finder, "__module__", "")]
    root = next(folder for folder in module_path.parents if (folder / "LungReconLib").is_dir())
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from support.desktop import Desktop

    with tempfile.TemporaryDirectory() as folder:
        sys.path.append(str(root))  # for the stand-in's own use of the library
        desktop = Desktop(folder)
        sys.path.pop()
        for name in [name for name in sys.modules if name.startswith("LungReconLib")]:
            del sys.modules[name]
        before = {name.split(".")[0] for name in sys.modules}
        try:
            module = desktop.load_module(module_path)
            assert desktop.scene.GetFirstNodeByClass("vtkMRMLScriptedModuleNode") is None, "it touched the scene"
            widget = desktop.open_module(module)
            desktop.run_until(lambda: widget.panel.session.idle)
            assert Path(sys.modules["LungReconLib"].__file__).parents[1] == root
            assert not desktop.description.icon.isNull()
            assert [source["sampleName"] for source in desktop.samples] == ["LungRecon phantom"]
            assert not desktop.installed and not desktop.questions and widget.panel.session.jobs.warm is None
            if action == "test":
                tests = unittest.defaultTestLoader.loadTestsFromTestCase(module.LungReconTest)
                result = unittest.TextTestRunner().run(tests)
                assert result.testsRun and result.wasSuccessful()
            loaded = ({name.split(".")[0] for name in sys.modules} - before) & WORKERS_ONLY
            assert not loaded, f"Slicer's process imported {loaded}"
        finally:
            desktop.emit("aboutToQuit()")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())

"""Pictures of the panel and the views, for looking at and for the docs: python Testing/support/screenshots.py OUT"""

import sys
import tempfile
from pathlib import Path

import slicer
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy

sys.path[0] = str(Path(__file__).parents[1])
from support.desktop import Desktop  # noqa: E402

PANEL, SCOPE, FREE, SLICE = (440, 860), (860, 580), (430, 580), (430, 280)


def panel_picture(desktop, widget):
    widget.parent.resize(*PANEL)
    desktop.processEvents()
    desktop.processEvents()
    with tempfile.TemporaryDirectory() as folder:
        widget.parent.grab().save(f"{folder}/panel.png")
        return Image.open(f"{folder}/panel.png").convert("RGB")


def view_picture(desktop, tag, size):
    view = desktop.manager.view(desktop.scene.GetSingletonNode(tag, "vtkMRMLViewNode"))
    view.window.SetSize(*size)
    view.picture()
    return Image.fromarray(view.picture())


def slice_picture(desktop, name, volume):
    logic = slicer.vtkMRMLSliceLogic()
    logic.SetMRMLScene(desktop.scene)
    node = desktop.scene.GetSingletonNode(name, "vtkMRMLSliceNode")
    logic.SetSliceNode(node)
    node.SetDimensions(*SLICE, 1)
    node.SetFieldOfView(SLICE[0] * 0.8, SLICE[1] * 0.8, 1)
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(1500, -400)
    logic.GetSliceCompositeNode().SetBackgroundVolumeID(volume.GetID())
    source = logic.GetImageDataConnection().GetProducer()
    source.Update()
    pixels = vtk_to_numpy(source.GetOutputDataObject(0).GetPointData().GetScalars()).reshape(*SLICE[::-1], -1)
    picture = Image.fromarray((pixels[..., :3] * (pixels[..., 3:] > 0))[::-1])
    logic.SetMRMLScene(None)
    return picture


def whole_window(desktop, widget, volume):
    window = Image.new("RGB", (PANEL[0] + SCOPE[0] + FREE[0], PANEL[1]))
    window.paste(view_picture(desktop, "LungReconScope", SCOPE), (PANEL[0], 0))
    window.paste(view_picture(desktop, "1", FREE), (PANEL[0] + SCOPE[0], 0))
    for n, name in enumerate(("Red", "Green", "Yellow")):
        window.paste(slice_picture(desktop, name, volume), (PANEL[0] + n * SLICE[0], SCOPE[1]))
    window.paste(panel_picture(desktop, widget))
    return window


def main(output, folder):
    desktop = Desktop(folder)
    widget = desktop.open_module(desktop.load_module(Path(__file__).parents[2] / "LungRecon/LungRecon.py"))
    panel, steps = widget.panel, []

    def press(button):
        getattr(panel.ui, button).click()
        desktop.run_until(lambda: panel.session.idle)

    def keep_panel():
        steps.append(panel_picture(desktop, widget))

    keep_panel()
    press("loadSampleButton")
    keep_panel()
    press("patientNextButton")
    press("buildButton")
    panel.ui.advancedCheck.setChecked(True)
    keep_panel()
    press("modelNextButton")
    volume = desktop.scene.GetFirstNodeByName("Phantom CT")
    whole_window(desktop, widget, volume).save(output / "plan.jpg", quality=88)
    press("confirmButton")
    panel.open(3)
    panel.ui.trainButton.click()
    desktop.run_until(lambda: panel.session.idle or panel.session.jobs.queue[0].fraction > 0.5)
    keep_panel()
    desktop.run_until(lambda: panel.session.idle)
    panel.ui.frameCombo.setCurrentIndex(2)
    press("estimateButton")
    view_picture(desktop, "LungReconScope", SCOPE)
    panel.session.display.jump_to_click(450, 330, *SCOPE)
    whole_window(desktop, widget, volume).save(output / "overlay.jpg", quality=88)
    tools = Image.new("RGB", (3 * (PANEL[0] + 10), 700), "white")
    panel.logic.outline(clicks=[("upper", 640, 420), ("middle", 900, 640), ("wall", 640, 120)])
    panel.logic.learn_from_outline()
    panel.logic.set_landmark("dye", [90, 0, 40], [600, 400])
    for n in range(3):
        if n == 2:
            panel.logic.open_video(panel.logic.store.state.sample["survey"])
            panel.logic.solve_video()
            panel.logic.seek(45)
            panel.logic.pin()
            panel.logic.set_preset("wedge")
            panel.logic.seek(60)
            view_picture(desktop, "LungReconScope", SCOPE).save(output / "video.png")
        panel.ui.toolTabs.setCurrentIndex(n)
        tools.paste(panel_picture(desktop, widget), (n * (PANEL[0] + 10), -150))
    tools.save(output / "tools.png", optimize=True)
    for header in ("header6", "header7"):
        press(header)
        keep_panel()
    sheet = Image.new("RGB", (3 * (PANEL[0] + 10), 2 * PANEL[1]), "white")
    for n, step in enumerate(steps):
        sheet.paste(step, (n % 3 * (PANEL[0] + 10), n // 3 * PANEL[1]))
    sheet.save(output / "steps.png")
    desktop.emit("aboutToQuit()")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), temporary)

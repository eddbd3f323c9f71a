import cv2
import numpy as np
import pytest
from PIL import Image

from LungReconLib.scope.pictures import read_frame
from LungReconLib.storage.examples import tissue_only


@pytest.mark.parametrize("colour", [(255, 255, 255), (0, 0, 0), (40, 40, 200), (150, 150, 150)])
@pytest.mark.parametrize(("text", "size"), [("Li", 0.9), ("DOE J 1961", 0.3), ("X", 0.5)])
def test_no_writing_survives_and_most_tissue_does(case, colour, text, size):
    frame, mask = read_frame(case / "frames/002.jpg"), np.array(Image.open(case / "masks/002.png"))
    written = np.zeros_like(mask)
    for place in ((200, 70), (150, 200), (230, 15)):
        for picture, ink in ((frame, colour), (written, 255)):
            cv2.putText(picture, text, place, cv2.FONT_HERSHEY_SIMPLEX, size, ink, 1)
    kept, labels = tissue_only(frame, mask)
    assert not kept[written > 0].any() and not kept[labels == 255].any()
    assert (labels < 254).sum() > 0.5 * (mask < 254).sum()

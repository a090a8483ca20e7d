import json

import numpy as np
import pictures
import pytest
import torch
from datasets import Dataset
from PIL import ExifTags, Image
from skimage import data

from trl_vlm_halluc.bbvpe import VISUAL_PROMPTS, Localiser, LocaliserConfig, mark
from trl_vlm_halluc.bbvpe.visual_prompts import load_pool
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.vision.sam2 import Sam2Detector, salient_masks

DRAWN = list(VISUAL_PROMPTS)[1:]
MARKERS = ["bounding_box", "circle", "arrow", "center_point"]


def noise(width=160, height=120):
    return Image.fromarray(np.random.default_rng(0).integers(0, 200, (height, width, 3), dtype=np.uint8))


def red(image):
    return (np.asarray(image) == (255, 0, 0)).all(-1)


def test_each_prompt_gives_another_picture_and_leaves_the_original_alone():
    image = noise()
    assert len({mark(image, name, [(40, 30, 90, 80)]).tobytes() for name in VISUAL_PROMPTS}) == 7
    assert image.tobytes() == noise().tobytes()


@pytest.mark.parametrize("name", DRAWN)
def test_no_object_many_objects_and_edges(name):
    image = noise()
    for boxes in ([], [(500, 500, 600, 600)]):
        assert mark(image, name, boxes).tobytes() == image.tobytes()
    many = [(x, x / 2, x + 9, x / 2 + 9) for x in range(10, 110)]
    for boxes in (many, [(-20, -20, 3, 3)], [(159, 119, 400, 400)], [(80, 60, 80, 60)]):
        assert mark(image, name, boxes).tobytes() != image.tobytes()
    assert mark(noise(1, 1), name, [(0, 0, 1, 1)]).size == (1, 1)


@pytest.mark.parametrize("name", MARKERS)
def test_markers_scale_with_the_picture_and_show_on_a_box_that_fills_it(name):
    shares = [red(mark(Image.new("RGB", (n, n)), name, [(n / 4, n / 4, n / 2, n / 2)])).mean() for n in (420, 2800)]
    assert shares[0] == pytest.approx(shares[1], rel=0.25)
    assert red(mark(noise(), name, [(0, 0, 160, 120)])).any()


def test_reverse_blur_keeps_the_object_and_crop_holds_every_object():
    image, boxes = noise(), [(40, 30, 60, 50), (90, 70, 110, 80)]
    same = (np.asarray(mark(image, "reverse_blur", boxes)) == np.asarray(image)).all(-1)
    assert same[30:50, 40:60].all() and same[70:80, 90:110].all() and same[:25].mean() < 0.01
    assert mark(image, "crop", boxes).tobytes() == image.crop((38, 28, 112, 82)).tobytes()


def test_a_reduced_picture_is_marked_at_the_same_place():
    rows, columns = red(mark(noise(1600, 1200), "center_point", [(0, 0, 800, 600)], max_side=400)).nonzero()
    assert (rows.mean(), columns.mean()) == pytest.approx((75, 100), abs=1)


def test_the_pool_takes_names_functions_and_paths():
    def shade(picture, boxes):
        return picture

    assert list(load_pool(["crop", shade, "PIL.ImageOps.invert"])) == ["none", "crop", "shade", "invert"]
    for bad, message in ((["cirlce"], "Unknown visual prompt"), ({"crop": shade}, "already"), ([lambda: 0], "no name")):
        with pytest.raises(InputError, match=message):
            load_pool(bad)


def test_the_overlay_agrees_for_all_orientations_and_carries_no_exif(tmp_path, monkeypatch):
    monkeypatch.setattr(Localiser, "detector", pictures.PatchDetector())
    for orientation in range(1, 9):
        pictures.save(tmp_path / f"in/{orientation}.png", orientation=orientation)
    assert main(f"router apply --images {tmp_path}/in --output_dir {tmp_path}/out --visual_prompt circle".split()) == 0
    expected = mark(pictures.scene(), "circle", [(8, 4, 24, 16)]).tobytes()
    for row in map(json.loads, (tmp_path / "out/choices.jsonl").read_text().splitlines()):
        written = Image.open(tmp_path / "out" / row["file_name"])
        assert written.tobytes() == expected and ExifTags.Base.Orientation not in written.getexif()
    assert len(Localiser.detector.seen) == 1  # they are one picture, which is localised once


def test_given_boxes_are_marked_largest_first():
    boxes = [{"name": "dog", "bbox": [0.0, 0.0, side, side]} for side in (5.0, 30.0, 10.0)]
    dataset = Dataset.from_dict({"image": [noise()], "boxes": [boxes]})
    assert Localiser(LocaliserConfig("boxes", max_objects=2), dataset)(noise()) == [(0, 0, 30, 30), (0, 0, 10, 10)]
    with pytest.raises(InputError, match="needs labels with boxes"):
        Localiser("boxes", dataset.remove_columns("boxes"))


def test_salient_masks_drop_background_parts_repeats_and_specks():
    masks = torch.zeros(6, 64, 64, dtype=torch.bool)
    for mask, (top, bottom, left, right) in zip(
        masks,
        [(0, 20, 0, 64), (25, 50, 10, 30), (26, 50, 10, 30), (30, 40, 15, 25), (30, 40, 40, 50), (60, 61, 5, 6)],
        strict=True,
    ):
        mask[top:bottom, left:right] = True
    assert torch.equal(salient_masks(masks), masks[[1, 4]])
    assert not len(salient_masks(masks[:0]))


def test_sam2_finds_a_cup_once_and_nothing_in_a_blank_picture(monkeypatch):
    localiser = Localiser(LocaliserConfig(points_per_side=4))
    assert localiser(Image.new("RGB", (480, 320), "white")) == []
    boxes = localiser(data.coffee())
    assert any(left < 290 < right < 590 and top < 150 < bottom for left, top, right, bottom in boxes)
    monkeypatch.setattr(Sam2Detector, "_loaded", None)
    assert Localiser(localiser.config)(data.coffee()) == boxes

import json
import os
import unicodedata

import datasets
import numpy as np
import pytest
from pictures import DOG_BOX, PatchDetector, save, scene, stored
from PIL import Image
from pycocotools.coco import COCO

from trl_vlm_halluc import load_images
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.data import label_images, load_photos
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.vision import image_digest, open_image

PETS = ["dog", "cat", "kite"]


@pytest.fixture
def folder(tmp_path):
    save(tmp_path / "photos/000000000007.png")
    save(tmp_path / "photos/trip/empty field.png", Image.new("RGB", (20, 10)))
    return tmp_path / "photos"


def write(path, document):
    path.write_text(json.dumps(document))
    return path


def test_a_real_photo_folder(tmp_path):
    decomposed = unicodedata.normalize("NFD", "été 2020/Café.JPG")
    for name in "a/1.jpg", "b/1.jpg", decomposed, "c.webp", "IMG_1.HEIC", "x/COCO_val2014_000000000042.jpg":
        save(tmp_path / name)
    for name in ".DS_Store", "a/._1.jpg", "__MACOSX/a/1.jpg", ".thumbnails/1.png", "notes.txt":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("not a photo")
    (tmp_path / "b/loop").symlink_to(tmp_path)
    dataset = load_images(tmp_path, detector=None)
    assert dataset.column_names == ["image", "image_id"]
    assert dataset["image_id"] == ["IMG_1.HEIC", "a/1.jpg", "b/1.jpg", "c.webp", "42", "été 2020/Café.JPG"]
    assert {(image.mode, image.size) for image in dataset["image"]} == {("RGB", (64, 40))}


def test_every_mode_shows_its_true_colour(tmp_path):
    def transparent_palette():
        image = Image.new("P", (8, 8))
        image.info["transparency"] = 0
        return image

    cases = {
        "alpha.png": (Image.new("RGBA", (8, 8), (0, 0, 0, 128)), (127, 127, 127)),
        "bits.png": (Image.new("1", (8, 8), 1), (255, 255, 255)),
        "clear.gif": (transparent_palette(), (255, 255, 255)),
        "cmyk.jpg": (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), (255, 0, 0)),
        "deep.png": (Image.fromarray(np.full((8, 8), 100 * 257, np.uint16)), (100, 100, 100)),
        "deep.tif": (Image.fromarray(np.full((8, 8), 50 * 257, ">u2")), (50, 50, 50)),
        "float.tif": (Image.fromarray(np.full((8, 8), 0.2, np.float32)), (51, 51, 51)),
        "grey_alpha.png": (Image.new("LA", (8, 8), (30, 255)), (30, 30, 30)),
        "palette.png": (Image.new("RGB", (8, 8), (10, 200, 30)).quantize(), (10, 200, 30)),
    }
    for name, (image, _) in cases.items():
        image.save(tmp_path / name)
    from_files = datasets.Dataset.from_dict({"image": [str(tmp_path / name) for name in cases]})
    for dataset in load_images(tmp_path, detector=None), load_photos(dataset_name=from_files, detector=None):
        assert dataset["image_id"] == list(cases)
        for row, (name, (_, colour)) in zip(dataset, cases.items(), strict=True):
            assert row["image"].getpixel((3, 3)) == open_image(tmp_path / name).getpixel((3, 3)) == colour, name
            assert image_digest(row["image"]) == image_digest(tmp_path / name)


def test_every_bad_photo_is_named_before_any_detection(folder, capsys):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8))
    for name in "cut.jpg", "cut.png":
        (folder / name).write_bytes(save(folder / name, noise).read_bytes()[:2000])
    (folder / "empty.jpg").touch()
    (folder / "page.jpg").write_text("<html>")
    (folder / "gone.jpg").symlink_to(folder / "nowhere")
    detector = PatchDetector()
    with pytest.raises(InputError, match="5 of 7") as error:
        load_images(folder, detector=detector)
    for fault in "cut.jpg cannot", "cut.png cannot", "empty.jpg is empty", "page.jpg is damaged", "gone.jpg is missing":
        assert fault in str(error.value)
    assert not detector.seen

    assert main(["label", "--images", str(folder), "--output", str(folder / "out.json")]) == 1
    assert "empty.jpg" in capsys.readouterr().err and not (folder / "out.json").exists()


def test_a_file_name_in_another_encoding_is_named(folder):
    save(folder / os.fsdecode("café.png".encode("cp1252")))
    with pytest.raises(InputError, match=r"not valid UTF-8.*caf"):
        load_images(folder, detector=None)


def test_no_photos(tmp_path):
    with pytest.raises(InputError, match="No photos"):
        load_images(tmp_path)
    with pytest.raises(InputError, match="No such folder"):
        load_images(tmp_path / "typo")


def test_thresholds_change_with_no_new_detection(folder):
    row, empty = load_images(folder, detector=PatchDetector(), vocabulary=PETS)
    assert (row["objects"], row["uncertain_objects"], empty["objects"]) == (["dog"], ["cat"], [])
    assert row["boxes"] == [{"name": "dog", "bbox": DOG_BOX}]
    detector = PatchDetector()
    row = load_images(folder, detector=detector, vocabulary=PETS, threshold=0.5, uncertain_threshold=0.1)[0]
    assert (row["objects"], row["uncertain_objects"], detector.seen) == (["cat", "dog"], ["kite"], [])
    with pytest.raises(InputError, match="uncertain_threshold <= threshold"):
        load_images(folder, detector=detector, threshold=90)


def test_a_class_that_the_detector_does_not_know_is_uncertain(folder):
    dataset = load_images(folder, detector=PatchDetector(), vocabulary=["dog", "tree"])
    assert dataset["uncertain_objects"] == [["tree"], ["tree"]]
    with pytest.raises(InputError, match=r"finds no class.*zero-shot.*--detector google/owlvit"):
        load_images(folder, detector=PatchDetector(), vocabulary=["tree"])


@pytest.mark.parametrize("thresholds", [{}, {"threshold": 0.4, "uncertain_threshold": 0.1}])
@pytest.mark.parametrize("vocabulary", [None, ["cat", "tree"]])
def test_the_label_file_gives_what_detecting_gives(folder, tmp_path, thresholds, vocabulary):
    save(folder / "trip/000000000007.png", scene(9))  # the same name twice
    label_images(folder, tmp_path / "labels.json", PatchDetector(), **thresholds)
    detected = load_images(folder, detector=PatchDetector(), vocabulary=vocabulary, **thresholds)
    read = load_images(folder, tmp_path / "labels.json", vocabulary=vocabulary)
    for column in "objects", "uncertain_objects", "boxes":
        assert list(read[column]) == list(detected[column])


def test_a_stock_reader_sees_only_confident_boxes(folder, tmp_path):
    label_images(folder, tmp_path / "labels.json", PatchDetector())
    coco = COCO(tmp_path / "labels.json")
    assert all(isinstance(image_id, int) for image_id in coco.imgs) and len(coco.imgs) == 2
    (box,) = coco.loadAnns(coco.getAnnIds(7))
    assert (coco.cats[box["category_id"]]["name"], box["bbox"], box["score"], len(coco.anns)) == (
        "dog",
        DOG_BOX,
        0.9,
        1,
    )


def test_label_replaces_only_its_own_files(folder, tmp_path):
    output = write(tmp_path / "instances.json", {"annotations": []})
    with pytest.raises(InputError, match="--overwrite"):
        label_images(folder, output, PatchDetector())
    label_images(folder, output, PatchDetector(), overwrite=True)
    label_images(folder, output, PatchDetector(), threshold=0.5, overwrite=True)
    assert len(json.loads(output.read_text())["annotations"]) == 2


@pytest.mark.parametrize("annotated", ["upright", "as stored"])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_boxes_follow_a_rotated_and_resized_photo(tmp_path, orientation, annotated):
    save(tmp_path / "photos/a.png", orientation=orientation)
    large = stored(scene().resize((128, 80), Image.Resampling.NEAREST), orientation if annotated == "as stored" else 1)
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": large.width, "height": large.height}],
        "categories": [{"id": 1, "name": "dog"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": PatchDetector().detect([large])[0][0].bbox}],
    }
    (row,) = load_images(tmp_path / "photos", write(tmp_path / "a.json", document))
    assert row["boxes"] == [{"name": "dog", "bbox": DOG_BOX}] and row["image"].tobytes() == scene().tobytes()


def test_annotations_may_cover_more_photos_but_not_fewer(folder, tmp_path):
    labels = {"7": ["dog"], "8": ["cat"]}
    with pytest.raises(InputError, match=r"unknown to the annotations.*trip/empty field\.png"):
        load_images(folder, write(tmp_path / "a.json", labels))
    dataset = load_images(folder, write(tmp_path / "a.json", {**labels, "empty field.png": []}))
    assert dataset.remove_columns("image")[:] == {"image_id": ["7", "empty field.png"], "objects": [["dog"], []]}


def test_real_photos_and_annotations(shared):
    files = [shared / f"coco/annotations/{kind}_pope.json" for kind in ("captions", "instances")]
    dataset = load_images(shared / "coco/pope", files).remove_columns("image")
    assert len(dataset) == 57 and sum(not references for references in dataset["references"]) == 2
    assert all({box["name"] for box in row["boxes"]} <= set(row["objects"]) for row in dataset)

    genome = load_images(shared / "visual_genome/images", shared / "visual_genome/objects.json")
    assert {"backpack", "car", "person"} <= set(genome[list(genome["image_id"]).index(2)]["objects"])


@pytest.fixture
def detection_set():
    """Laid out as the Hub's detection data sets are."""
    objects = {"category": datasets.List(datasets.ClassLabel(names=["dog", "cat", "gazebo"]))}
    rows = {"photo": [scene(), scene(5)], "key": [11, 12], "text": ["A kite.", None], "prompt": ["Say.", "Tell."]}
    dataset = datasets.Dataset.from_dict({**rows, "objects": [{"category": [1, 0, 2]}, {"category": []}]})
    return dataset.cast_column("objects", objects)


@pytest.mark.parametrize("form", ["parquet", "save_to_disk", "repository"])
def test_local_data_sets(tmp_path, detection_set, form, caplog, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    name, options = tmp_path / "set", {"columns": {"image": "photo", "image_id": "key", "references": "text"}}
    if form == "parquet":
        detection_set.to_parquet(name := tmp_path / "set.parquet")
    elif form == "save_to_disk":
        detection_set.save_to_disk(name)
    else:
        detection_set.select([0]).to_parquet(name / "data/train-00000-of-00001.parquet")
        detection_set.to_parquet(name / "data/test-00000-of-00001.parquet")
        with pytest.raises(InputError, match="splits train, test"):
            load_photos(dataset_name=name, **options)
        options["dataset_split"] = "test"
    dataset = load_photos(dataset_name=name, **options)
    assert dataset.remove_columns("image")[:] == {
        "prompt": ["Say.", "Tell."],
        "image_id": [11, 12],
        "objects": [["cat", "dog", "kite"], []],
        "references": [["A kite."], []],
    }
    assert dataset[1]["image"].tobytes() == scene(5).tobytes() and "gazebo (1)" in caplog.text


def test_a_data_set_takes_labels_from_annotations_or_a_detector(tmp_path, detection_set):
    columns = {"image": "photo", "image_id": "key"}
    annotations = write(tmp_path / "a.json", {"11": ["bus"], "12": ["car"]})
    assert load_photos(dataset_name=detection_set, columns=columns, annotations=annotations)["objects"] == [
        ["bus"],
        ["car"],
    ]
    bare = detection_set.remove_columns("objects")
    detected = load_photos(dataset_name=bare, columns=columns, detector=PatchDetector(), vocabulary=PETS)
    assert (detected["image_id"], detected["objects"]) == ([11, 12], [["dog"], ["dog"]])
    again = load_photos(dataset_name=detected, vocabulary=PETS)
    assert again.remove_columns("image")[:] == detected.remove_columns("image")[:]
    assert "objects" not in load_photos(dataset_name=detection_set, columns=columns, labels=False).column_names


def test_faults_in_a_data_set_are_named(detection_set):
    with pytest.raises(InputError, match=r"no column image\. Its columns are photo"):
        load_photos(dataset_name=detection_set)
    with pytest.raises(InputError, match="duplicate image ids: 11"):
        load_photos(dataset_name=detection_set.select([0, 0]), columns={"image": "photo", "image_id": "key"})
    with pytest.raises(InputError, match="image 1: the picture is missing"):
        load_photos(dataset_name=datasets.Dataset.from_dict({"image": [scene(), None]}))
    with pytest.raises(InputError, match="ClassLabel that names it"):
        load_photos(dataset_name=datasets.Dataset.from_dict({"image": [scene()], "objects": [[3]]}))
    with pytest.raises(InputError, match="either --images or --dataset_name"):
        load_photos()

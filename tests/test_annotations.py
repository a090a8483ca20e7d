import json

import pytest
from pictures import DOG_BOX, save

from trl_vlm_halluc.data import load_annotations, load_images
from trl_vlm_halluc.errors import InputError

IMAGES = [{"id": 7, "file_name": "COCO_val2014_000000000007.jpg"}, {"id": 8, "file_name": "park/b.jpg"}]
CATEGORIES = [{"id": 1, "name": "dog"}, {"id": 2, "name": "gazebo"}]
BOX = {"image_id": 7, "category_id": 1, "bbox": [1, 2, 3, 4], "segmentation": [[1, 2, 3, 4, 5, 6]]}
INSTANCES = {"images": IMAGES, "categories": CATEGORIES, "annotations": [BOX]}
CAPTIONS = {"images": IMAGES, "annotations": [{"image_id": 7, "caption": "A puppy under a tree with two kites."}]}


@pytest.fixture
def load(tmp_path):
    def load(*documents, vocabulary=None):
        paths = [tmp_path / f"{number}.json" for number in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_text(document if isinstance(document, str) else json.dumps(document), encoding="utf-8-sig")
        return load_annotations(paths, vocabulary)

    return load


def objects(annotations):
    return {image_id: annotations.objects(image_id) for image_id in annotations}


def test_instances_and_captions_give_the_objects_of_both(load):
    assert objects(load(INSTANCES)) == {7: ["dog"], 8: []}
    assert objects(load(INSTANCES, CAPTIONS)) == objects(load(CAPTIONS, INSTANCES)) == {7: ["dog", "kite"], 8: []}
    assert objects(load(INSTANCES, CAPTIONS, vocabulary=["tree", "dog"])) == {7: ["dog", "tree"], 8: []}


def test_an_image_with_no_caption_is_unknown_not_empty(load):
    assert list(load(CAPTIONS)) == list(load({**CAPTIONS, "categories": CATEGORIES})) == [7]


@pytest.mark.parametrize(
    "document",
    [
        {"7": ["dog"]},
        {"7": "dog"},
        {"COCO_val2014_000000000007.jpg": ["Dog"]},
        {"images": [{"cocoid": 7, "imgid": 0, "filename": "x.jpg", "sentences": [{"raw": "A dog.", "tokens": []}]}]},
        {"images": [{"imgid": 7, "filename": "1000268201.jpg", "sentences": [{"raw": "A dog."}]}]},
        [{"image_id": 7, "objects": [{"names": ["dog"], "x": 1, "y": 2, "w": 3, "h": 4}]}],
        {"image_id": "7", "objects": ["dog"]},
    ],
)
def test_other_json_formats(load, document):
    assert objects(load(document)) == {7: ["dog"]}


def test_labels_outside_the_vocabulary_are_reported(load, caplog):
    annotations = load({"1": ["bolt", "nut"], "2": ["washer", "rivet", "rivet"]}, vocabulary=["bolt", "nut", "washer"])
    assert objects(annotations) == {1: ["bolt", "nut"], 2: ["washer"]}
    assert annotations.unknown_labels == {"rivet": 1} and "rivet (1)" in caplog.text
    with pytest.raises(InputError, match=r"bolt \(1\).*--vocabulary"):
        load({"1": ["bolt"]})


@pytest.mark.parametrize(
    ("documents", "message"),
    [
        ([{**INSTANCES, "images": IMAGES + IMAGES[:1]}], "duplicate image ids: 7"),
        ([{**INSTANCES, "annotations": [{**BOX, "image_id": 99}]}], "not among its images: 99"),
        ([{**INSTANCES, "annotations": [{**BOX, "category_id": 5}]}], "not among its categories: 5"),
        ([{**INSTANCES, "annotations": [{"image_id": 7}]}], "without the field 'category_id'"),
        (['{"7": ["dog"], "7": []}'], "duplicate keys: 7"),
        ([{"7": ["dog"], "007": []}], "duplicate image ids: 7"),
        ([{"7": [18]}], "image 7 should be a list of names"),
        (['{"7": ["dog"'], "not valid JSON: line 1"),
        ([{**INSTANCES, "categories": [{"id": 1, "name": None}]}], "categories with no name: 1"),
        ([{**INSTANCES, "annotations": [{**BOX, "bbox": [float("nan"), 0, 1, 1]}]}], "not four finite numbers"),
        ([""], "is empty"),
        ([{}], "annotates no image"),
        ([[BOX]], "not an annotation file"),
        ([INSTANCES, {**CAPTIONS, "images": [{"id": 7, "file_name": "other.jpg"}]}], "other file names.*: 7"),
        ([INSTANCES, {**INSTANCES, "annotations": [{**BOX, "bbox": [0, 0, 9, 9]}]}], "other boxes: 7"),
    ],
)
def test_faults_are_named(load, documents, message):
    with pytest.raises(InputError, match=message):
        load(*documents)


def test_files_are_joined_by_name_where_their_ids_differ(load):
    captions = {"images": [{"id": 7, "file_name": "b.jpg"}], "annotations": [{"image_id": 7, "caption": "A cat."}]}
    assert objects(load(INSTANCES, captions)) == {7: ["dog"], 8: ["cat"]}


def test_numbers_and_file_names_find_their_image(load):
    annotations = load(INSTANCES)
    for key in 7, "7", 7.0, "000000000007", "000000000007.jpg", "C:\\coco\\COCO_val2014_000000000007.JPG":
        assert annotations.match([key]) == [7]
    for key in "b.jpg", "b", "park/b.png", "/data/park/b.jpg":
        assert annotations.match([key]) == [8]
    with pytest.raises(InputError, match=r"unknown.*: 9, zoo/b.jpg, 8.jpg\."):
        annotations.match([7, 9, "zoo/b.jpg", "8.jpg"])
    with pytest.raises(InputError, match=r"duplicates.*: 8, b\.jpg"):
        annotations.match([7, 8, "b.jpg"])


def test_a_name_that_fits_several_images_is_not_guessed(load):
    annotations = load({"a/1.jpg": ["dog"], "b/1.jpg": ["cat"]})
    assert annotations.match(["photos/b/1.jpg", "a/1.jpg"]) == ["b/1.jpg", "a/1.jpg"]
    with pytest.raises(InputError, match="fits several"):
        annotations.match(["1.jpg"])


def test_numbers_from_file_names_are_not_taken_for_renumbered_ids(load):
    images = [{"id": 7, "file_name": "000000000009.jpg"}, {"id": 8, "file_name": "000000000007.jpg"}]
    assert load({**INSTANCES, "images": images}).match([7, 9]) == [8, 7]


@pytest.mark.parametrize("given", [["labels/train"], ["labels"], ["data.yaml"], ["."], ["labels/train", "data.yaml"]])
def test_yolo_labels(tmp_path, given):
    for name in "a.png", "b.v2.png", "background.png", "test.png":
        save(tmp_path / "images/train" / name)
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / "labels/train/a.txt").write_bytes(b"1 0.25 0.25 0.25 0.3\r\n\r\n")
    (tmp_path / "labels/train/b.v2.txt").write_text("0 0.125 0.1 0.375 0.1 0.2 0.4")
    (tmp_path / "labels/train/test.TXT").write_text("1 0.25 0.25 0.25 0.3 0.99")
    (tmp_path / "train.txt").write_text("images/train/a.png")
    (tmp_path / "data.yaml").write_text("names:\n  0: cat\n  1: dog\n")
    dataset = load_images(tmp_path / "images/train", [tmp_path / path for path in given])
    assert dataset["objects"] == [["dog"], ["cat"], [], ["dog"]]
    assert dataset["boxes"][:3] == [[{"name": "dog", "bbox": DOG_BOX}], [{"name": "cat", "bbox": DOG_BOX}], []]


def test_yolo_faults_are_named(tmp_path):
    label = tmp_path / "set/labels/000000000007.txt"
    label.parent.mkdir(parents=True)
    label.write_text("0 .5 .5 .1 .1\n2 .5 .5 .1 .1")
    with pytest.raises(InputError, match="no class names"):
        load_annotations(label.parent)
    (label.parent / "classes.txt").write_text("dog\ncat\n")
    with pytest.raises(InputError, match="line 2: class 2 is not among"):
        load_annotations(label.parent)
    label.write_text("1 .5 .5 .1 .1")
    assert objects(load_annotations(sorted(label.parent.iterdir()))) == {7: ["cat"]}
    label.write_text("A dog in a park.")
    with pytest.raises(InputError, match="line 1: expected"):
        load_annotations(label)


def test_the_real_karpathy_record(shared):
    annotations = load_annotations(shared / "karpathy/dataset_coco_sample.json")
    assert {"motorcycle", "person"} <= set(annotations.objects(391895)) and len(annotations[391895].references) == 5

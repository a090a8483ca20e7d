import json
import re

import pytest
from pictures import DOG_BOX, save

from trl_vlm_halluc.data import load_annotations, load_images, load_photos, read_annotations
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.scoring_files import score_chair_file
from trl_vlm_halluc.objects import load_vocabulary


@pytest.fixture
def write(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding=encoding)
        return path

    return write


def objects(annotations):
    return {image_id: annotations.objects(image_id) for image_id in annotations}


def lvis(present, absent, unboxed=()):
    ids = {name: number for number, name in enumerate([*present, *absent, *unboxed], 1)}
    image = {
        "id": 7,
        "coco_url": "val2017/000000000007.jpg",
        "neg_category_ids": [ids[name] for name in absent],
        "not_exhaustive_category_ids": [ids[name] for name in unboxed],
    }
    return {
        "images": [image],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [{"image_id": 7, "category_id": ids[name], "bbox": [1, 2, 3, 4]} for name in present],
    }


def test_with_lvis_only_a_class_found_absent_is_invented(write, caplog):
    labels = write("lvis.json", lvis(["laptop_computer"], ["cellular_telephone", "duck", "school_bus"], ["cup"]))
    captions = write("captions.json", {"7": "A man with a laptop, a phone, a mug, a bird and a bus."})
    (match,) = score_chair_file(captions, labels).matches
    assert (match.true, match.invented, match.unsure) == ({"laptop", "cup"}, {"cell phone"}, {"person", "bird", "bus"})
    assert "labels are partial" in caplog.text


def test_partial_labels_reach_a_data_set_and_come_back_from_it(write, tmp_path):
    save(tmp_path / "photos/000000000007.png")
    labels = write("lvis.json", lvis([], ["cap_(headwear)", "dog", "kite"]))
    captions = write("captions.json", {"annotations": [{"image_id": 7, "caption": "A kite."}]})
    vocabulary = ["cap", "dog", "kite", "cat"]
    dataset = load_images(tmp_path / "photos", [captions, labels], vocabulary=vocabulary)
    for (row,) in dataset, load_photos(dataset_name=dataset, vocabulary=vocabulary):
        assert (row["objects"], row["absent_objects"], row["uncertain_objects"]) == (["kite"], ["cap", "dog"], ["cat"])


def test_lvis_ids_must_be_categories(write):
    with pytest.raises(InputError, match="neg_category_ids that are not among its categories: 1"):
        load_annotations(write("lvis.json", lvis([], ["dog"]) | {"categories": [{"id": 2, "name": "cat"}]}))


@pytest.mark.parametrize(
    ("label", "name", "rules_out"),
    [
        ("bus_(vehicle)", "bus", True),
        ("television_set", "tv", True),
        ("Computer mouse", "mouse", True),
        ("sofa", "couch", True),
        ("wine_bottle", "bottle", False),
        ("cab_(taxi)", "car", False),
        ("puppy", "dog", False),
        ("mouse_(animal_rodent)", None, False),
        ("Bat (Animal)", None, False),
        ("runner_(carpet)", None, False),
        ("gravy_boat", None, False),
        ("dog (toy)", None, False),
    ],
)
def test_data_sets_names_for_coco_classes(label, name, rules_out):
    coco = load_vocabulary()
    assert coco.class_of_label(label) == name
    assert coco.class_ruled_out_by(label) == (name if rules_out else None)


def test_label_names_are_no_terms_and_yield_to_the_users_classes():
    assert load_vocabulary().canonical("coffee table") is None
    assert load_vocabulary(["bus", "school bus"]).class_of_label("school_bus") == "school bus"
    assert load_vocabulary(["bat", "owl"]).class_of_label("bat_(animal)") == "bat"


def test_the_real_lvis_file_can_rule_out_every_coco_class_that_it_has(shared):
    path, coco = shared / "formats/lvis_val_sample.json", load_vocabulary()
    names = [category["name"] for category in json.loads(path.read_text())["categories"]]
    assert set(coco.classes) - set(map(coco.class_ruled_out_by, names)) == {"hot dog", "oven", "person"}
    labels = {label for image in read_annotations(path) for label in image.labels}
    assert "person" in labels and "baby" not in labels


@pytest.mark.parametrize(
    ("parent", "used", "classes"),
    [
        ("pets", 1, ("dog", "cat")),
        (" pets ", 1, ("dog", "cat")),
        ("dog", 2, ("dog", "cat")),
        ("pets", 0, ("pets", "dog", "cat")),
    ],
)
def test_roboflows_parent_is_a_class_only_if_it_labels_something(write, parent, used, classes):
    categories = [
        {"id": 0, "name": parent, "supercategory": "none"},
        {"id": 1, "name": "dog", "supercategory": parent},
        {"id": 2, "name": "cat", "supercategory": parent},
    ]
    path = write("_annotations.coco.json", {"categories": categories, "annotations": [{"category_id": used}]})
    assert load_vocabulary(path).classes == classes


def test_the_real_lvis_file_invents_only_what_it_found_absent(shared, write):
    path = shared / "formats/lvis_val_sample.json"
    document = json.loads(path.read_text())
    rows = [{"image_id": image["id"], "caption": "A laptop and a cell phone."} for image in document["images"]]
    counts = score_chair_file(write("captions.json", rows), path).per_class()
    for name, label in ("laptop", "laptop_computer"), ("cell phone", "cellular_telephone"):
        (key,) = (category["id"] for category in document["categories"] if category["name"] == label)
        labelled = {box["image_id"] for box in document["annotations"] if box["category_id"] == key}
        absent = [image for image in document["images"] if key in image["neg_category_ids"]]
        assert counts[name]["true"] >= len(labelled) > 0 and counts[name]["invented"] == len(absent) > 0


def test_chess_pieces_are_no_invention_in_the_real_roboflow_file(shared, write):
    path = shared / "formats/roboflow_annotations.coco.json"
    rows = [{"image": json.loads(path.read_text())["images"][0]["file_name"], "caption": "Chess pieces: a white rook."}]
    (row,) = score_chair_file(write("captions.json", rows), path, vocabulary=path).per_caption()
    assert (row["true"], row["invented"]) == (["white-rook"], [])


def test_many_labels_that_use_few_classes_get_a_warning(write, caplog):
    load_annotations(write("few.json", {key: ["dog"] for key in range(99)}))
    path = write("many.json", {key: ["dog"] for key in range(100)})
    load_annotations(path, ["dog", "cat"])
    assert not caplog.text
    load_annotations(path)
    assert "use 1 of the 80 classes" in caplog.text


def voc(name, *labels):
    box = "<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>40.0</xmax><ymax>60</ymax></bndbox>"
    part = f"<part><name>cat</name>{box.replace('11', '15')}</part>"
    things = "".join(f"<object>{part}<name>{label}</name><difficult>1</difficult>{box}</object>" for label in labels)
    size = "<size><width>100</width><height>80</height></size>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotation><filename>{name}</filename>{size}{things}</annotation>'


@pytest.mark.parametrize("given", [["."], ["Annotations"], ["Annotations/a.xml", "Annotations/b.XML"]])
def test_pascal_voc(write, tmp_path, given):
    write("Annotations/a.xml", voc("a.jpg", "tvmonitor", "person"), "utf-16")
    write("Annotations/b.XML", voc("b.jpg"))
    write("ImageSets/Main/dog_val.txt", "a -1\nb  1\n")
    annotations = load_annotations([tmp_path / path for path in given])
    assert objects(annotations) == {"a.jpg": ["person", "tv"], "b.jpg": []}
    assert annotations["a.jpg"].boxes[0] == ("tvmonitor", 10, 20, 30, 40) and annotations["a.jpg"].size == (100, 80)


def test_voc_files_whose_photos_were_renamed(write, tmp_path):
    for name, inside, label in ("a", "b.png", "dog"), ("b", "c.png", "cat"):
        write(f"Annotations/{name}.xml", voc(inside, label))
        save(tmp_path / f"JPEGImages/{name}.png")
    assert load_images(tmp_path / "JPEGImages", tmp_path / "Annotations")["objects"] == [["dog"], ["cat"]]


def test_voc_files_that_name_one_photo_are_told_apart_by_their_paths(write, tmp_path):
    write("train/1.xml", voc("1.jpg", "dog"))
    write("val/1.xml", voc("1.jpg", "cat"))
    assert objects(load_annotations(tmp_path)) == {"train/1": ["dog"], "val/1": ["cat"]}


def test_a_yolo_folder_may_hold_xml_too(write, tmp_path):
    write("a.xml", voc("a.jpg", "dog"))
    write("a.txt", "0 .5 .5 .1 .1")
    write("classes.txt", "cat")
    assert objects(load_annotations(tmp_path)) == {"a": ["cat"]}


def test_cvats_labels_are_a_vocabulary(write):
    labels = """<label><name>helmet</name><attributes><attribute><name>colour</name></attribute></attributes></label>
        <label><name>worker</name></label><label><name>knee</name><parent>worker</parent></label>"""
    path = write("a.xml", f"<annotations><meta><job><labels>{labels}</labels></job></meta></annotations>")
    assert load_vocabulary(path).classes == ("helmet", "worker")
    with pytest.raises(InputError, match="has no classes"):
        load_vocabulary(write("voc.xml", voc("a.jpg", "dog")))


def cvat(shapes):
    return f"""<annotations><version>1.1</version><meta><task><labels><label><name>cat</name></label></labels></task>
        </meta><image id="0" name="park/a.jpg" width="100" height="80">{shapes}</image>
        <image id="1" name="b.jpg" width="100" height="80"/></annotations>"""


@pytest.mark.parametrize(
    ("shape", "boxes"),
    [
        ('<box label="dog" xtl="10" ytl="20" xbr="40" ybr="60"><attribute name="a">b</attribute></box>', 1),
        ('<box label="dog" xtl="5" ytl="25" xbr="45" ybr="55" rotation="90"/>', 1),
        ('<polygon label="dog" points="10,30;40,20;20,60"/>', 1),
        ('<ellipse label="dog" cx="25" cy="40" rx="15" ry="20"/>', 1),
        ('<mask label="dog" rle="0, 1200" left="10" top="20" width="30" height="40"/>', 1),
        ('<skeleton label="dog"><points label="cat" points="1,2"/></skeleton>', 0),
        ('<tag label="dog"/>', 0),
    ],
)
def test_cvat_shapes(write, shape, boxes):
    annotations = load_annotations(write("annotations.xml", cvat(shape)))
    assert objects(annotations) == {"park/a.jpg": ["dog"], "b.jpg": []}
    assert [box[1:] for box in annotations["park/a.jpg"].boxes] == [pytest.approx((10, 20, 30, 40))] * boxes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation><object>", "not valid XML: .*line 1"),
        ("<svg/>", "root is <svg>"),
        ('<!DOCTYPE annotation [<!ENTITY a "dog">]><annotation/>', "declares XML entities"),
        ('<annotations><track id="0" label="dog"/></annotations>', "CVAT for images"),
        (voc("a.jpg", " "), "an object has no name"),
        (voc("a.jpg", "dog").replace("<ymax>60</ymax>", ""), "not four finite numbers"),
        (cvat('<box label="dog" xtl="1"/>'), "without the field 'ytl'"),
        (cvat('<polygon label="dog" points="1,2;nan,3;4,5"/>'), "not a finite number"),
        (cvat("").replace("b.jpg", "park/a.jpg"), "duplicate images: park/a.jpg"),
    ],
)
def test_xml_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=rf"a\.xml.*{message}"):
        load_annotations(write("a.xml", text))


CLASSES = "/m/0bt9lr,Dog\n/m/01yrx,Cat\n/m/04rmv,Mouse\n/m/02zt3,Kite\n"
BOXES = """ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded
0001234567890123,xclick,/m/0bt9lr,1,0.125,0.375,0.1,0.4,0
0001234567890123,xclick,/m/04rmv,1,0,1,0,1,0
"""
IMAGE_LABELS = """ImageID,Source,LabelName,Confidence
0001234567890123,verification,/m/01yrx,0
00e1,verification,/m/02zt3,1.0
00e1,machine,/m/01yrx,0.7
00e1,verification,/m/0zzzz,1
"""


@pytest.mark.parametrize(
    "classes", [CLASSES, f"LabelName,DisplayName\n{CLASSES}", re.sub(r"(.*),(.*)", r"\2,\1", CLASSES)]
)
def test_open_images(write, tmp_path, classes):
    for name in "0001234567890123", "00e1":
        save(tmp_path / f"photos/{name}.png")
    files = [write("boxes.csv", BOXES), write("names.csv", classes), write("labels.csv", IMAGE_LABELS)]
    dataset = load_images(tmp_path / "photos", files)
    assert dataset["objects"] == [["dog"], ["kite"]] and dataset["absent_objects"] == [["cat"], []]
    assert dataset["boxes"] == [[{"name": "dog", "bbox": DOG_BOX}], []]


def test_open_images_boxes_alone_are_complete_with_a_warning(write, caplog):
    write("oidv7-class-descriptions-boxable.csv", CLASSES, "utf-16")
    annotations = load_annotations(write("boxes.csv", BOXES.replace(",", ";")))
    (image_id,) = annotations.match(["0001234567890123.jpg"])
    assert (annotations.objects(image_id), annotations.uncertain_objects(image_id)) == (["dog"], [])
    assert "image-level labels" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOXES, "line 2: no name for /m/0bt9lr"),
        (IMAGE_LABELS, "line 2: no name for /m/01yrx"),
        (CLASSES, "only names classes"),
        ("image_id,caption\n1,A dog.", "not an Open Images file"),
        ("ImageID,LabelName,Confidence\na,Dog", "line 2: 2 cells under 3 columns"),
        ("ImageID,LabelName,Confidence\na,Dog,90", "not between 0 and 1"),
        ("ImageID,LabelName,XMin,XMax,YMin,YMax\na,Dog,1,50,1,50", "in pixels"),
    ],
)
def test_open_images_faults_are_named(write, text, message):
    with pytest.raises(InputError, match=message):
        load_annotations(write("a.csv", text))


@pytest.mark.parametrize(
    "row",
    ["0 0.5 0.25 1.0008 0.25 0.75 0.75", "0 0.75 0.5 0.5 0.5 0.6 0.6 2 0 0 0"],
    ids=["polygon past the edge", "key points"],
)
def test_yolo_rows_with_numbers_above_one(write, row):
    write("classes.txt", "dog")
    (image,) = read_annotations(write("a.txt", row))
    assert image.boxes == [("dog", 0.5, 0.25, 0.5, 0.5)]


@pytest.mark.parametrize("given", ["labels/val", "labels", "data.yaml"])
def test_yolo_background_photos_under_another_labels_folder(write, tmp_path, given):
    for name in "a", "background":
        save(tmp_path / f"labels/ds/images/val/{name}.png")
    write("labels/ds/labels/val/a.txt", "0 .5 .5 .1 .1")
    write("labels/ds/data.yaml", "names: [dog]")
    assert list(objects(load_annotations(tmp_path / "labels/ds" / given)).values()) == [["dog"], []]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_data_set_files_in_windows_encodings(write, tmp_path, encoding, suffix):
    save(tmp_path / "a.png")
    row = {"image": str(tmp_path / "a.png"), "prompt": "Décris le café."}
    text = json.dumps(row, ensure_ascii=False) if suffix == "jsonl" else f"image,prompt\n{','.join(row.values())}\n"
    (loaded,) = load_photos(dataset_name=write(f"rows.{suffix}", text, encoding), detector=None)
    assert loaded["prompt"] == row["prompt"]

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
from pictures import DOG_BOX, PatchDetector, save, scene
from PIL import Image

from trl_vlm_halluc import load_images
from trl_vlm_halluc.data.photos import check_photos
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.photos import undecoded_images
from trl_vlm_halluc.vision import image_digest, load_detector, open_image


def test_every_kind_of_source_is_the_same_picture(tmp_path):
    path = save(tmp_path / "a.png")
    data = path.read_bytes()
    sources = [path, str(path), data, Image.open(path), np.asarray(scene())]
    sources += [{"path": str(path), "bytes": None}, {"path": "elsewhere.png", "bytes": data}]
    assert all(open_image(source).tobytes() == scene().tobytes() for source in sources)
    assert {image_digest(source) for source in sources} == {image_digest(scene())}


def test_a_file_is_decoded_once_and_again_when_it_changes(tmp_path, monkeypatch):
    path, opened, pillow_open = save(tmp_path / "a.bmp", scene(77)), [], Image.open
    monkeypatch.setattr(Image, "open", lambda file: opened.append(file) or pillow_open(file))
    (photo,) = check_photos(["a"], [path])
    assert image_digest({"path": str(path), "bytes": None}) == image_digest(path.read_bytes()) == photo.digest
    assert len(opened) == 1

    before = path.stat()
    save(path, scene(78))  # the same size and, as after `cp -p`, the same date
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert image_digest(path) == image_digest(scene(78)) != photo.digest


def test_the_digest_stays_that_of_stored_runs_and_caches():
    image = scene().resize((30, 700))
    assert image_digest(image) == hashlib.sha256(b"30x700" + image.tobytes()).hexdigest()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_pictures_past_the_limits_are_refused_undecoded(tmp_path):
    for size, message in ("16320 12240", "truncated"), ("16000 16000", "250 megapixels"), ("90000 90000", "250 mega"):
        (tmp_path / "a.pgm").write_bytes(f"P5 {size} 255 ".encode())  # a header with no pixels
        with pytest.raises(InputError, match=message):
            open_image(tmp_path / "a.pgm")
    os.truncate(tmp_path / "a.pgm", 3 * 10**9)
    with pytest.raises(InputError, match=r"a\.pgm.*2 GB"):
        image_digest(tmp_path / "a.pgm")


def test_the_digest_tells_pixels_and_shapes_apart():
    images = [scene(), scene(1), Image.new("RGB", (2, 3)), Image.new("RGB", (3, 2))]
    assert len({image_digest(image) for image in images}) == 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "heic"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, orientation, suffix):
    path = save(tmp_path / f"a.{suffix}", orientation=orientation)
    for image in open_image(path), open_image(open_image(path)), open_image(Image.open(path)):
        assert np.abs(np.asarray(image, int) - np.asarray(scene())).mean() < 10


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_are_in_the_upright_picture(tmp_path, orientation):
    (found,) = PatchDetector().detect([save(tmp_path / "a.png", orientation=orientation)])
    assert list(found[0].bbox) == DOG_BOX


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_data_set_shows_models_the_upright_picture_that_its_boxes_are_in(tmp_path, orientation):
    save(tmp_path / "a.png", orientation=orientation)
    dataset = load_images(tmp_path, detector=PatchDetector())
    assert dataset[0]["boxes"] == [{"name": "dog", "bbox": DOG_BOX}]
    for image in dataset[0]["image"], *map(open_image, undecoded_images(dataset)):
        assert image.tobytes() == scene().tobytes()


def test_detections_are_cached_by_content_and_resume_after_a_kill(private_cache):
    images = [scene(shade) for shade in range(5)]
    with pytest.raises(KeyboardInterrupt):
        PatchDetector(die_after=3).detect(images)
    resumed = PatchDetector()
    found = resumed.detect([*images, np.asarray(images[4])])
    assert [image.getpixel((0, 0))[0] for image in resumed.seen] == [3, 4]

    entry = next(private_cache.rglob(f"{image_digest(images[1])}.json"))
    entry.write_bytes(entry.read_bytes()[:9])
    repaired = PatchDetector()
    assert repaired.detect(images) == found[:5]
    assert len(repaired.seen) == 1


def test_detr_finds_a_cat_and_is_not_loaded_again():
    from skimage import data

    detector = load_detector()
    (found,) = detector.detect([data.chelsea()])
    assert detector.classes[found[0].class_id] == "cat" and found[0].score > 0.9
    assert len(detector.classes) == 80  # not the "hat" and "window" that its config names

    script = (
        "import sys; from skimage import data; from trl_vlm_halluc.vision import load_detector; d = load_detector();"
        "print(d.classes[d.detect([data.chelsea()])[0][0].class_id], 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["cat", "False"]


def save_yolos(folder, seed, head=True):
    import torch
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = YolosConfig(**sizes, image_size=[32, 32], num_detection_tokens=3, id2label={0: "bolt", 1: "nut"})
    model = YolosForObjectDetection(config)
    (model if head else model.vit).save_pretrained(folder)
    YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 64}).save_pretrained(folder)


def test_the_cache_follows_a_local_models_weights_and_size(tmp_path):
    save_yolos(tmp_path, seed=0)
    first = load_detector(tmp_path).detect([scene()])
    assert len(first[0]) == 3 and load_detector(tmp_path).classes == {0: "bolt", 1: "nut"}
    assert load_detector(tmp_path, image_size=96).detect([scene()]) != first
    save_yolos(tmp_path, seed=1)
    assert load_detector(tmp_path).detect([scene()]) != first


@pytest.mark.parametrize(
    ("name", "message"),
    [("headless", "not a trained object detector"), ("", "could not be loaded"), ("none.pt", "No such detector")],
)
def test_what_is_no_detector_is_refused(tmp_path, name, message):
    if name == "headless":
        save_yolos(tmp_path / name, seed=0, head=False)
    with pytest.raises(InputError, match=message):
        load_detector(tmp_path / name).detect([scene()])


def test_ultralytics_sees_rgb_and_leaves_the_process_alone(tmp_path, monkeypatch):
    import torch

    from trl_vlm_halluc.vision.ultralytics_detector import _import_ultralytics

    monkeypatch.setenv("YOLO_CONFIG_DIR", str(tmp_path))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)

    def state():
        return Image.open, torch.save, torch.get_num_threads(), dict(os.environ)

    before = state()
    ultralytics = _import_ultralytics()
    assert state() == before
    assert not (ultralytics.utils.ONLINE or ultralytics.utils.AUTOINSTALL or ultralytics.utils.events.events.enabled)

    model = ultralytics.YOLO("yolov8n.yaml")
    for branch in model.model.model[-1].cv3:
        branch[-1].bias.data[2] = 5.0  # sure of class 2 everywhere
    model.save(tmp_path / "model.pt")

    before, inputs = state(), []

    def record(module, arguments):
        if isinstance(module, ultralytics.nn.tasks.DetectionModel):
            inputs.append(arguments[0])

    red = Image.new("RGB", (64, 64), "red")
    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        for number, source in enumerate([save(tmp_path / "red.png", red), red, np.asarray(red)]):
            monkeypatch.setenv("TRL_VLM_HALLUC_CACHE", before[3]["TRL_VLM_HALLUC_CACHE"] + f"/{number}")
            inputs.clear()
            (found,) = load_detector(tmp_path / "model.pt", image_size=64).detect([source])
            assert inputs[-1].mean((0, 2, 3)).tolist() == [1, 0, 0]
            assert {detection.class_id for detection in found} == {2}
    assert state()[:3] == before[:3]

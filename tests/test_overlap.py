import io

import pytest
from PIL import Image
from skimage import data

from trl_vlm_halluc.data.ids import whole_number
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.evaluation.overlap import check_overlap
from trl_vlm_halluc.vision.images import summarize


def record(image):
    summary = summarize(image)
    return {"image_id": None, "digest": summary.digest, "perceptual_hash": summary.perceptual_hash}


def overlap(images, training, action="exclude"):
    columns = ({key: record(image)[name] for key, image in images.items()} for name in ("digest", "perceptual_hash"))
    return check_overlap(next(columns), training, action, next(columns))


def test_a_renamed_smaller_copy_of_a_training_photo_is_found():
    Image.fromarray(data.chelsea()).resize((300, 200)).save(copy := io.BytesIO(), "JPEG", quality=60)
    images, training = {"copy": copy.getvalue(), "new": data.coffee()}, [record(data.chelsea()), record(data.rocket())]
    assert overlap(images, training)[0] == {"copy"}
    with pytest.raises(InputError, match="trained on 1 of these 2"):
        overlap(images, training, "refuse")


def test_records_with_no_perceptual_hash_are_matched_by_pixels():
    training = [{"image_id": None, "digest": summarize(data.chelsea()).digest}]
    assert overlap({"same": data.chelsea(), "new": data.coffee()}, training)[0] == {"same"}


def test_an_id_that_two_other_photos_share_is_only_noted():
    seen, (note,) = overlap({4711: data.coffee()}, [{**record(data.chelsea()), "image_id": 4711}], "refuse")
    assert not seen and "other pixels" in note
    labelled = whole_number("IMG_0001.jpg")  # as `label` numbers that name in any folder
    assert not check_overlap({labelled: "new"}, [{"image_id": labelled, "digest": "old"}], "refuse")[0]


def test_plain_pictures_and_a_fixed_cameras_are_not_called_copies():
    frames = [Image.fromarray(data.coffee()) for _ in range(3)]
    for number, frame in enumerate(frames):
        frame.paste("blue", (100 * number, 50, 100 * number + 12, 62))
    training = [record(image) for image in (*frames[:2], Image.new("RGB", (64, 64), "red"))]
    seen, (note,) = overlap({"frame": frames[2], "plain": Image.new("RGB", (64, 64), "blue")}, training, "refuse")
    assert not seen and note.endswith("flatter the run: frame.")

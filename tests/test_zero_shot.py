"""OWL-ViT with its real weights. OWLv2 and Grounding DINO are the real architectures, small and random."""

import json
from pathlib import Path

import pytest
import tiny
import torch
import transformers
from pictures import save
from PIL import Image
from tokenizers.processors import TemplateProcessing

from trl_vlm_halluc import load_images
from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.vision import load_detector

CLASSES = ["helmet", "safety_vest", "St. Bernard", "box"]
PHOTO = tiny.picture(0)


def owlv2():
    words = tiny.tokenizer()
    words.add_tokens(["<end>"])  # as in CLIP, a query is read at its highest id, which must come last
    words.backend_tokenizer.post_processor = TemplateProcessing("$A <end>", None, [("<end>", len(words) - 1)])
    text = {**tiny.VISION_MODEL, "vocab_size": len(words), "max_position_embeddings": 32}
    config = transformers.Owlv2Config(text_config=text, vision_config=tiny.VISION_MODEL, projection_dim=16)
    model = transformers.Owlv2ForObjectDetection(config)
    for weight in (*model.box_head.parameters(), *model.class_head.parameters()):
        torch.nn.init.normal_(weight, std=0.1)  # the default saturates scores and boxes
    images = transformers.Owlv2ImageProcessor(size={"height": 32, "width": 32})
    return model, transformers.Owlv2Processor(images, words)


def grounding_dino():
    tokens = [f"[unused{number}]" for number in range(1030)]
    # The model knows BERT's separators by their numbers.
    tokens[100:104], tokens[0], tokens[1012] = ["[UNK]", "[CLS]", "[SEP]", "[MASK]"], "[PAD]", "."
    tokens += ["helmet", "safety", "vest", "st", "bern", "##ard", "box"]
    words = transformers.BertTokenizer(vocab={token: number for number, token in enumerate(tokens)})
    swin = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "out_indices": [1, 2]}
    config = transformers.GroundingDinoConfig(
        backbone_config=transformers.SwinConfig(**swin),
        text_config={**tiny.VISION_MODEL, "model_type": "bert", "vocab_size": len(tokens)},
        d_model=32,
        num_queries=12,
        num_feature_levels=2,
        encoder_layers=1,
        decoder_layers=2,
        encoder_ffn_dim=32,
        decoder_ffn_dim=32,
        max_text_len=8,
    )
    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 32, "longest_edge": 64})
    return transformers.GroundingDinoForObjectDetection(config), transformers.GroundingDinoProcessor(images, words)


def saved(build, folder):
    torch.manual_seed(0)
    model, processor = build()
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model.eval(), processor


def test_owlv2_finds_what_its_stock_pass_does(tmp_path):
    model, processor = saved(owlv2, tmp_path)
    queries = [f"a photo of a {name}" for name in ("helmet", "safety vest", "st bernard", "box")]
    outputs = model(**processor(PHOTO, queries, padding=True, return_tensors="pt"))
    (stock,) = processor.post_process_grounded_object_detection(outputs, 0.05, [PHOTO.size[::-1]])
    detector = load_detector(tmp_path).looking_for(CLASSES)
    (found,) = detector.detect([PHOTO])
    assert len(found) > 1
    for class_id, score, (x, y, _, _) in found:
        row = (stock["scores"] - score).abs().argmin()
        corner = stock["boxes"][row, :2].clamp(torch.zeros(2), torch.tensor(PHOTO.size))
        assert (score, x, y) == pytest.approx((stock["scores"][row].item(), *corner.tolist()), abs=0.006)
        assert detector.classes[class_id] == CLASSES[stock["labels"][row]]
    assert load_detector(tmp_path, 64).looking_for(CLASSES).detect([PHOTO]) != [found]


def test_grounding_dino_scores_each_class_by_its_own_tokens_in_as_many_texts_as_it_takes(tmp_path):
    model, processor = saved(grounding_dino, tmp_path)
    stock = []
    for text, spans in (
        ("helmet. safety vest.", {"helmet": [1], "safety_vest": [3, 4]}),
        ("st bernard. box.", {"St. Bernard": [1, 2, 3], "box": [5]}),
    ):
        scores = model(**processor(images=PHOTO, text=text, return_tensors="pt")).logits[0].sigmoid()
        stock += [(name, score) for name, span in spans.items() for score in scores[:, span].mean(1).tolist()]
    detector = load_detector(tmp_path).looking_for(CLASSES)
    (found,) = detector.detect([PHOTO])
    for class_id, score, _ in found:
        assert (detector.classes[class_id], pytest.approx(score, abs=1e-4)) in stock
    assert {detection.class_id > 2 for detection in found} == {True, False}  # classes of both texts


def test_the_cache_follows_the_classes(tmp_path):
    saved(owlv2, tmp_path)
    first, second = (load_detector(tmp_path).looking_for([name]) for name in ("helmet", "box"))
    assert first.detect([PHOTO]) != second.detect([PHOTO])
    again = load_detector(tmp_path).looking_for(["box"])
    assert again.detect([PHOTO]) == second.detect([PHOTO]) and "_loaded" not in vars(again)
    assert len(load_detector(tmp_path).classes) == 80


def test_owl_vit_labels_a_vocabulary_that_is_not_cocos(tmp_path, monkeypatch):
    from skimage import data

    monkeypatch.chdir(tmp_path)
    save(Path("photos/astronaut.jpg"), Image.fromarray(data.astronaut()).resize((2560, 2560)))
    Path("classes.txt").write_text("flag\nhuman_face\npiano\n")
    name = "google/owlvit-base-patch32"
    assert main(f"label --images photos --output labels.json --vocabulary classes.txt --detector {name}".split()) == 0
    assert json.loads(Path("labels.json").read_text())["info"]["threshold"] == 0.2
    for labels in {"annotations": "labels.json"}, {"detector": name}:
        (row,) = load_images("photos", vocabulary="classes.txt", **labels)
        assert row["objects"] == ["flag", "human_face"]
        x, y, width, height = next(box["bbox"] for box in row["boxes"] if box["name"] == "human_face")
        assert x < 1120 < x + width < 1600 and y < 600 < y + height < 1200

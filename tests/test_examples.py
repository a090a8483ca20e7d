import json
import runpy
import sys
from pathlib import Path

import pytest
import tiny

from trl_vlm_halluc import read_recipe
from trl_vlm_halluc.cli.main import main

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for number in range(1, 5):
        tiny.picture(number).save(f"photos/COCO_val2014_{number:012}.jpg")
    Path("labels.json").write_text(json.dumps({number: ["person"] for number in range(1, 5)}))


@pytest.fixture
def example(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        runpy.run_path(str(ROOT / "examples" / name))

    return run


def last_state(run):
    return json.loads(max(Path("runs", run).glob("checkpoint-*/trainer_state.json")).read_text())


@pytest.mark.parametrize(
    ("script", "run", "reward"),
    [
        ("custom_vocabulary.py", "custom_vocabulary", "FaithfulCaptionReward"),
        ("custom_reward.py", "custom_reward", "NoHedging"),
        ("grpo_with_our_reward.py", "grpo", "ClaimReward"),
    ],
)
def test_example_trains(example, tiny_model_dir, script, run, reward):
    example(script, tiny_model_dir, "photos", "labels.json")
    assert f"rewards/{reward}/mean" in last_state(run)["log_history"][0]


def test_dataset_with_callbacks_and_tensorboard(example, tiny_model_dir):
    tiny.dataset(20).to_parquet("data/train.parquet")
    example("dataset_with_callbacks.py", tiny_model_dir, "data")
    assert last_state("callbacks")["best_metric"] is not None
    assert list(Path("runs/callbacks").rglob("events.out.tfevents.*"))


def test_the_papers_recipe_trains_on_karpathys_training_split_alone(example, tmp_path):
    model = tiny.save(tiny.instructblip, tmp_path / "model")
    small = {"extends": "paper_f1", "model_name_or_path": model, "response_length": 5}
    Path("recipe.yaml").write_text(json.dumps(small | {"num_train_epochs": 1}))
    images = [
        {
            "cocoid": number,
            "filename": f"COCO_val2014_{number:012}.jpg",
            "split": split,
            "sentences": [{"raw": "A man."}],
        }
        for number, split in enumerate(["train", "test", "train", "val"], 1)
    ]
    Path("karpathy.json").write_text(json.dumps({"images": images, "dataset": "coco"}))
    example("karpathy_coco.py", "recipe.yaml", "photos", "karpathy.json", "labels.json")
    assert [photo["image_id"] for photo in json.loads(Path("runs/karpathy/training_images.json").read_text())] == [1, 3]


@pytest.mark.parametrize("recipe", sorted(p.stem for p in ROOT.glob("recipes/*.yaml") if "router" not in p.stem))
def test_each_shipped_recipe_is_accepted_by_train(recipe, tiny_model_dir, capsys):
    flags = f"--model_name_or_path {tiny_model_dir} --images photos --annotations labels.json --output_dir run"
    code = main(["train", "--config", recipe, *flags.split(), "--max_steps", "1", "--response_length", "4"])
    if "meteor_weight" in str(read_recipe(recipe)):
        assert "column 'references'" in capsys.readouterr().err
    else:
        assert code == 0

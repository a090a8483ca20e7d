import json

import pytest
import tiny

from trl_vlm_halluc.cli.main import main, parse

RECIPE = """
model_name_or_path: {model}
total_episodes: 64
num_mini_batches: 4
response_length: 6
learning_rate: 1e-4
instructions: [Please, "A dog?"]
group_baseline: false
reward_funcs: [f1, length]
reward_kwargs: {{length: {{target_words: 3}}}}
"""


@pytest.fixture
def train(tiny_model_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    for seed in range(4):
        tiny.picture(seed).save(f"photos/{seed}.png")
    (tmp_path / "objects.json").write_text(json.dumps({f"{seed}.png": ["dog"] for seed in range(4)}))
    (tmp_path / "recipe.yaml").write_text(RECIPE.format(model=tiny_model_dir))
    command = "train --config recipe.yaml --images photos --annotations objects.json --output_dir run"
    return lambda *flags: main([*command.split(), *flags])


def read(path):
    with open(path) as file:
        return json.load(file)


def test_flags_override_a_recipe_and_the_run_resumes_and_captions(train):
    assert train("--total_episodes", "32", "--eval_size", "1") == 0
    recipe = read("run/recipe.json")
    assert (recipe["learning_rate"], recipe["instructions"]) == (1e-4, ["Please", "A dog?"])
    assert recipe["group_baseline"] is False
    assert recipe["rewards"][1] == {"name": "LengthReward", "target_words": 3}
    assert read("run/train_results.json")["episodes"] == 32
    assert "eval_chair_s" in read("run/eval_results.json")
    assert len(read("run/training_images.json")) == 3

    assert train("--eval_size", "1", "--resume_from_checkpoint") == 0
    assert [row["episode"] for row in read("run/trainer_state.json")["log_history"] if "episode" in row] == [32, 64]
    assert main(["caption", "--model_name_or_path", "run", "--images", "photos", "--output", "captions.jsonl"]) == 0
    with open("captions.jsonl") as file:
        assert len([json.loads(line)["caption"] for line in file]) == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model_name_or_path photos", "Unknown model 'photos'"),
        ("--total_episode 3", "--total_episode"),
        ("--reward_funcs f2 length", "Unknown reward 'f2'"),
        ('--reward_kwargs {"f1":{"alpha":1}}', "alpha"),
        ("--resume_from_checkpoint", "Cannot resume"),
        ("--images .venv", "No such folder"),
    ],
)
def test_bad_input_exits_with_its_cause(train, capsys, flags, message):
    assert train(*flags.split()) == 1
    assert message in capsys.readouterr().err


def test_a_recipe_sets_switches_and_lists_unless_the_command_line_does(tmp_path):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text("dry_run: true\nimage_splitting: false\nannotations: [a.json]\nseed: 3\nfolds: 4")
    command = ["router", "collect", "--config", str(recipe), "--output_dir", "out"]
    args = parse(command)
    assert (args.dry_run, args.image_splitting, args.annotations, args.seed) == (True, False, ["a.json"], 3)
    args = parse([*command, "--annotations", "b.json", "--seed=0", "--image_splitting"])
    assert (args.image_splitting, args.annotations, args.seed) == (True, ["b.json"], 0)


def test_overwrite_never_deletes_the_run_that_training_starts_from(train, tmp_path, capsys):
    assert train("--total_episodes", "32") == 0
    weights = (tmp_path / "run/policy.safetensors").read_bytes()
    assert train("--model_name_or_path", "run", "--overwrite") == 1
    assert "would overwrite the input" in capsys.readouterr().err
    assert (tmp_path / "run/policy.safetensors").read_bytes() == weights


def test_a_damaged_photo_is_named_before_training(train, tmp_path, capsys):
    (tmp_path / "photos/2.png").write_bytes((tmp_path / "photos/2.png").read_bytes()[:90])
    assert train() == 1
    assert "2.png" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()

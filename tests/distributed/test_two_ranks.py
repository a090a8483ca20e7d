import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch
from accelerate.commands.config.config_args import load_config_from_file
from distributed.ranks import one_step, probe
from safetensors.torch import load_file
from training import make_trainer

from trl_vlm_halluc import load_policy
from trl_vlm_halluc.cli.main import main

HERE = Path(__file__).parent


def launch(mode, model, folder):
    environment = {**os.environ, "DS_ACCELERATOR": "cpu", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    environment |= {
        "PYTHONPATH": str(HERE.parent),
        "GLOO_SOCKET_IFNAME": "lo",
        "TRL_VLM_HALLUC_CACHE": str(folder / "c"),
    }
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # DeepSpeed calls ninja
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    command += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", HERE / "ranks.py", mode, model, folder]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400, check=False)
    assert done.returncode == 0, done.stderr[-6000:]


def weights(folder):
    return load_file(folder / "policy.safetensors") | load_file(folder / "critic.safetensors")


@pytest.fixture(scope="module", params=["ddp", "deepspeed_zero2", "deepspeed_zero3"])
def ranks(request, tiny_model_dir, tmp_path_factory):
    folder, mode = tmp_path_factory.mktemp(request.param), request.param.removeprefix("deepspeed_")
    launch(mode, tiny_model_dir, folder)
    return mode, folder, [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


def test_the_engine_is_the_one_asked_for(ranks):
    mode, _, (report, _) = ranks
    expected = {
        "ddp": ("DistributedDataParallel", None, False),
        "zero2": ("DeepSpeedEngine", 2, False),
        "zero3": ("DeepSpeedEngine", 3, True),
    }
    assert (report["engine"], report["stage"], report["backbone_is_sharded"]) == expected[mode]


def test_two_ranks_give_the_gradients_of_one(ranks, tiny_model_dir, tmp_path):
    one_step(tiny_model_dir, tmp_path, processes=1)
    expected = weights(tmp_path)
    assert all(tensor.abs().max() > 1e-3 for tensor in expected.values())
    torch.testing.assert_close(weights(ranks[1] / "one_step"), expected, atol=1e-5, rtol=1e-4)


def test_ranks_forced_apart_end_alike_and_the_run_loads_in_one_plain_process(ranks):
    _, folder, (first, second) = ranks
    assert first["log_probs"] == second["log_probs"]
    with torch.no_grad():
        assert probe(load_policy(folder / "unbroken")) == pytest.approx(first["log_probs"], abs=1e-5)


def test_one_rank_stops_both_and_resuming_is_exact(ranks, tiny_model_dir):
    _, folder, reports = ranks
    assert [report["stopped_at"] for report in reports] == [3, 3]
    torch.testing.assert_close(weights(folder / "resumed"), weights(folder / "unbroken"), atol=0, rtol=0)
    largest = max(path.stat().st_size for path in (folder / "unbroken/checkpoint-6").rglob("*"))
    assert largest < Path(tiny_model_dir, "model.safetensors").stat().st_size / 2  # no frozen weights


def test_seven_photos_score_the_same_on_one_rank_and_on_two(ranks, tmp_path):
    _, folder, (report, _) = ranks
    alone = make_trainer(folder / "unbroken", tmp_path).evaluate(tiny.dataset(7))
    names = ["eval_reward", "eval_completions/words", "eval_recall", "eval_chair_s"]
    assert [report["evaluation"][name] for name in names] == pytest.approx([alone[name] for name in names])


def test_label_caption_and_eval_share_their_work(tiny_model_dir, tmp_path):
    (tmp_path / "photos").mkdir()
    for seed in range(3):
        tiny.picture(seed).save(tmp_path / f"photos/{seed}.png")
    (tmp_path / "objects.json").write_text(json.dumps({"0.png": ["dog"], "1.png": ["cat"], "2.png": ["bus"]}))

    def commands(folder):
        photos, model = f"--images {tmp_path}/photos", f"--model_name_or_path {tiny_model_dir} --max_new_tokens 6"
        judges = f"--annotations {tmp_path}/objects.json --verifier {tiny_model_dir}"
        return [
            f"label {photos} --detector_image_size 64 --threshold 0.05 --output {folder}/labels.json".split(),
            f"caption {photos} {model} --output {folder}/captions.jsonl".split(),
            f"eval {photos} {model} {judges} --output_dir {folder}/eval".split(),
        ]

    one, two = tmp_path / "one", tmp_path / "two"
    two.mkdir()
    train = f"train --model_name_or_path {tiny_model_dir} --images {tmp_path}/photos --output_dir {two}/run --use_cpu"
    train += f" --annotations {tmp_path}/objects.json --max_steps 1 --response_length 4 --feature_cache_gb 0"
    (two / "commands.json").write_text(json.dumps([*commands(two), train.split()]))
    launch("commands", tiny_model_dir, two)
    assert [main(command) for command in commands(one)] == [0, 0, 0]

    for name in ("captions.jsonl", "eval/results.json"):
        assert (two / name).read_text() == (one / name).read_text()
    assert json.loads((two / "run/checkpoint-1/checkpoint.json").read_text())["layout"]["world_size"] == 2
    assert len(json.loads((two / "labels.json").read_text())["images"]) == 3
    for cache, pattern in (("features", "*"), ("detections", "*/*/*.json")):
        assert [len(list((two / f"cache{rank}" / cache).glob(pattern))) for rank in (0, 1)] == [2, 1]


@pytest.mark.parametrize("path", sorted((HERE.parents[1] / "recipes/accelerate").iterdir()), ids=lambda path: path.stem)
def test_accelerate_parses_each_shipped_file_deepspeed_included(path):
    config = load_config_from_file(str(path))
    assert config.mixed_precision == "bf16"
    assert (config.distributed_type == "DEEPSPEED") == path.stem.startswith("zero")

"""`pairs` and `caption --best_of`, which choose among sampled captions."""

import itertools
import json
from pathlib import Path

import datasets
import pytest
import tiny
import torch
from api_server import serve
from PIL import Image
from trl import DPOConfig, DPOTrainer

from trl_vlm_halluc.cli.main import main
from trl_vlm_halluc.clients import Request, load_client
from trl_vlm_halluc.clients.base import Sampled

TRUE = "A brown dog runs beside a red bench on the grass."
FALSE = "A purple dog runs beside a red kite on the grass."
MIXED = "A brown dog runs beside a red bench under a kite."
SHORT = "A dog."


@pytest.fixture
def server(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    exif = Image.Exif()
    exif[0x010E] = "taken at home"
    for seed in range(2):
        tiny.picture(seed).save(f"photos/{seed}.jpg", exif=exif)
    with serve(monkeypatch) as running:
        yield running


def run(server, replies, *words):
    turns = itertools.cycle(replies)
    server.respond = lambda call: next(turns)
    return main([*words, "--model_name_or_path", "openai:m", "--images", "photos", "--concurrency", "1"])


def test_pairs_differ_in_truth_and_not_in_length_and_train_stock_dpo(server, tiny_model_dir):
    assert run(server, [SHORT, MIXED, FALSE, TRUE, SHORT, FALSE, FALSE, FALSE], "pairs", "--output_dir", "pairs") == 0
    assert [call.body["temperature"] for call in server.calls] == [0.7] * 8
    pairs = datasets.load_from_disk("pairs")
    (row,) = pairs  # the second photo's only truer caption is the short one
    assert [row[side][0]["content"] for side in ("chosen", "rejected")] == [TRUE, FALSE]
    assert row["images"][0].size == tiny.picture(0).size
    assert not any(b"taken at home" in path.read_bytes() for path in Path("pairs").iterdir())

    args = DPOConfig("dpo", max_steps=3, learning_rate=1e-3, max_length=None, bf16=False, use_cpu=True, logging_steps=1)
    trainer = DPOTrainer(tiny_model_dir, args=args, train_dataset=pairs)
    trainer.train()
    assert trainer.state.log_history[2]["rewards/margins"] > 0


def test_captions_that_are_all_alike_give_no_pairs(server, capsys):
    assert run(server, [TRUE], "pairs", "--output_dir", "pairs") == 1
    assert "raise --num_generations" in capsys.readouterr().err and not Path("pairs").exists()


@pytest.mark.parametrize(("flags", "kept"), [([], MIXED), (["--check"], "A brown dog runs beside a red bench.")])
def test_best_of_keeps_the_truest_and_not_the_shortest(server, flags, kept):
    assert run(server, [FALSE, SHORT, MIXED], "caption", "--output", "out.jsonl", "--best_of", "3", *flags) == 0
    assert [json.loads(line)["caption"] for line in Path("out.jsonl").read_text().splitlines()] == [kept] * 2
    assert [call.body["temperature"] for call in server.calls] == [0, 0.7, 0.7] * 2


def test_a_local_models_draws_differ_and_do_not_depend_on_their_batch(tiny_model_dir, monkeypatch, tmp_path):
    client, prompts = load_client(tiny_model_dir), ["Please", *(Sampled("Please", draw, 5.0) for draw in range(3))]
    (together,) = client.ask([Request(tiny.picture(0), prompts)], 12)
    monkeypatch.setenv("TRL_VLM_HALLUC_CACHE", str(tmp_path))
    torch.manual_seed(1)
    alone = [next(client.ask([Request(tiny.picture(0), [prompt])], 12))[0] for prompt in prompts]
    assert together == alone and len(set(together)) == 4

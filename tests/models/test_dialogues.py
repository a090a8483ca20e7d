import json

import pytest
import tiny
import torch
from oracle import ADAPTERS, Stock, adapted_policy
from training import make_trainer

from trl_vlm_halluc import export, load_policy
from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models import save_policy

IMAGE = {"type": "image"}


def say(role, *parts):
    return {"role": role, "content": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]}


@pytest.mark.parametrize("family_dir", ["smolvlm", "qwen3_vl", "gemma3"], indirect=True)
def test_dialogues_about_one_photo_share_a_batch_and_give_the_exports_replies(family_dir, tmp_path):
    policy, image = adapted_policy(family_dir, ADAPTERS["both"]), tiny.picture(0)
    save_policy(policy, tmp_path / "run")
    export(tmp_path / "run", tmp_path / "export")
    shown = {"type": "image", "image": image}
    chats = [
        [say("system", "A dog"), say("user", shown, "Please")],
        [say("system", "The man holds a pizza"), say("user", shown, "Please")],
        [say("user", shown, "Is there a car?"), say("assistant", "No"), say("user", "A cat?")],
        [say("user", "Please"), say("assistant", "Yes"), say("user", shown, "A cat?")],
    ]
    plain = [{"role": "system", "content": "A dog"}, {"role": "user", "content": "Please"}]
    first, *completions = policy.generate([image] * 5, [plain, *chats], 8)
    assert first == completions[0]

    stock = Stock(tmp_path / "export")
    for chat, completion in zip(chats, completions, strict=True):
        inputs = stock.processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        with torch.no_grad():
            expected = stock.model.generate(**inputs, max_new_tokens=8)[0, inputs["input_ids"].shape[1] :]
        assert completion.token_ids == expected.tolist()


def test_training_takes_dialogues_from_the_data_set(tiny_model_dir, tmp_path):
    chats = [[say("system", text), say("user", IMAGE, "Please")] for text in ("A dog", "A cat")]
    trainer = make_trainer(tiny_model_dir, tmp_path, dataset=tiny.dataset(2, prompt=chats), max_steps=1)
    trainer.train()
    assert {trainer.policy.text(prompt.ids)[:12] for prompt in trainer.episodes.prompts} == {
        "System:A dog",
        "System:A cat",
    }
    assert json.loads((tmp_path / "sample_captions.jsonl").read_text().splitlines()[0])["prompt"] in chats


@pytest.mark.parametrize("family_dir", ["instructblip_t5"], indirect=True)
@pytest.mark.parametrize(
    ("chat", "message"),
    [
        ([], "speaks last"),
        (["Please"], "a role and a content"),
        ([say("user", "A"), say("assistant", "B")], "speaks last"),
        ([say("user", IMAGE, IMAGE, "A")], "one image part"),
        ([say("system", "A"), say("user", "B")], "no chat template"),
    ],
)
def test_a_prompt_that_cannot_be_used_is_refused(family_dir, chat, message):
    with pytest.raises(InputError, match=message):
        load_policy(family_dir).generate([tiny.picture(0)], [chat], 2)

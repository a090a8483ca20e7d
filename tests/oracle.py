"""The plain stock forward pass, one sequence at a time. Every shortcut is checked against it."""

import torch
from peft import LoraConfig, PromptTuningConfig
from transformers import AutoModelForImageTextToText, AutoProcessor

from trl_vlm_halluc import load_policy

ADAPTERS = {
    "soft_prompt": [PromptTuningConfig(num_virtual_tokens=8)],
    "lora": [LoraConfig(r=4, target_modules="all-linear", lora_dropout=0.5)],
}
ADAPTERS["both"] = ADAPTERS["soft_prompt"] + ADAPTERS["lora"]


def adapted_policy(model_dir, adapters, **kwargs):
    """A policy whose adapter is far from doing nothing."""
    torch.manual_seed(0)
    policy = load_policy(model_dir, **kwargs)
    policy.add_adapters(adapters)
    for parameter in policy.adapter_parameters().values():
        parameter.data.normal_(0, 0.1)
    return policy


class Stock:
    def __init__(self, folder, do_image_splitting=None):
        self.model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).eval()
        self.processor = AutoProcessor.from_pretrained(folder)
        if do_image_splitting is not None and self.model.config.model_type in ("idefics3", "smolvlm"):
            self.processor.image_processor.do_image_splitting = do_image_splitting
        self.is_seq2seq = self.model.config.get_text_config().is_encoder_decoder

    def inputs(self, image, text):
        if self.model.config.model_type == "instructblip":  # the snippet in docs/models.md
            soft_prompt = getattr(self.model.config, "soft_prompt", "")
            inputs = self.processor(images=image, text=soft_prompt + text, return_tensors="pt")
            plain = self.processor(text=text, return_tensors="pt")
            return inputs | {name: plain[name] for name in ("qformer_input_ids", "qformer_attention_mask")}
        if not self.processor.chat_template:
            return self.processor(images=[image], text=[text], return_tensors="pt")
        chat = [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": text}]}]
        return self.processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )

    def logits(self, image, text, response):
        """[len(response), vocabulary]: the logits that predict each token of the response."""
        inputs = self.inputs(image, text)
        inputs.pop("labels", None)
        if self.is_seq2seq:
            return self.model(**inputs, labels=torch.tensor([response])).logits[0]
        more = {"input_ids": response, "attention_mask": [1] * len(response), "mm_token_type_ids": [0] * len(response)}
        more["token_type_ids"] = [int(self.model.config.model_type == "paligemma")] * len(response)
        for name in more.keys() & inputs.keys():
            inputs[name] = torch.cat([inputs[name], torch.tensor([more[name]])], 1)
        return self.model(**inputs).logits[0, -len(response) - 1 : -1]

    def greedy(self, image, text, max_new_tokens, **kwargs):
        inputs = self.inputs(image, text)
        kwargs.setdefault("eos_token_id", self.model.generation_config.eos_token_id)
        output = self.model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False, **kwargs)
        return output[0, 1 if self.is_seq2seq else inputs["input_ids"].shape[1] :].tolist()

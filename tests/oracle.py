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
    def __init__(self, folder, **processor_kwargs):
        self.model = AutoModelForImageTextToText.from_pretrained(folder, dtype=torch.float32).eval()
        self.processor = AutoProcessor.from_pretrained(folder, **processor_kwargs)

    def inputs(self, image, text):
        chat = [{"role": "user", "content": [{"type": "image", "image": image}, {"type": "text", "text": text}]}]
        return self.processor.apply_chat_template(
            chat, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )

    def logits(self, image, text, response):
        """[len(response), vocabulary]: the logits that predict each token of the response."""
        inputs = self.inputs(image, text)
        inputs["input_ids"] = torch.cat([inputs["input_ids"], torch.tensor([response])], 1)
        inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
        return self.model(**inputs).logits[0, -len(response) - 1 : -1]

    def greedy(self, image, text, max_new_tokens, **kwargs):
        inputs = self.inputs(image, text)
        output = self.model.generate(**inputs, max_new_tokens=max_new_tokens, do_sample=False, **kwargs)
        return output[0, inputs["input_ids"].shape[1] :].tolist()

"""Real architectures and processors, built small with random weights. Nothing is downloaded."""

import numpy as np
import torch
import transformers
from datasets import Dataset
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

TEXT = """Please describe this image in detail. A dog and a cat sit on the bench near a red bus.
The man holds a pizza, and the woman rides a horse. Is there a car in the image? Yes No User: Assistant:"""
TEXT_MODEL = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.2,  # large enough for the photo and the prompt to matter
}
VISION_MODEL = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
    "initializer_range": 0.2,
}
CHAT_TEMPLATE = (
    "<s>{% for message in messages %}{{ message.role | capitalize }}:{% for part in message.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}Assistant:{% endif %}"
)


def tokenizer(special_tokens=(), **kwargs):
    """Byte-level BPE, in which each word of TEXT is one token."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<s>", "</s>", *special_tokens],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([TEXT], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, pad_token="<pad>", bos_token="<s>", eos_token="</s>", **kwargs
    )


def smolvlm():
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    words = tokenizer(["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>", *tiles])
    images = transformers.Idefics3ImageProcessor(size={"longest_edge": 64}, max_image_size={"longest_edge": 32})
    processor = transformers.Idefics3Processor(images, words, image_seq_len=4, chat_template=CHAT_TEMPLATE)
    config = transformers.Idefics3Config(
        vision_config=VISION_MODEL,
        text_config={"model_type": "llama", "vocab_size": len(words), "pad_token_id": 0, **TEXT_MODEL},
        image_token_id=processor.image_token_id,
        pad_token_id=0,
        scale_factor=2,
    )
    return transformers.Idefics3ForConditionalGeneration(config), processor


def save(build, folder):
    torch.manual_seed(0)
    model, processor = build()
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def picture(seed):
    """Blocks of random colour. Each seed has another shape."""
    blocks = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize((40 + 24 * (seed % 3), 72 - 16 * (seed % 2)), Image.Resampling.NEAREST)


def dataset(size=4, **columns):
    objects = [["dog", "bench"], ["cat"], ["person", "pizza"], []]
    rows = range(size)
    return Dataset.from_dict(
        {
            "image": [picture(row) for row in rows],
            "image_id": list(rows),
            "objects": [objects[row % 4] for row in rows],
            **columns,
        }
    )

"""Real architectures and processors, built small with random weights. Nothing is downloaded."""

from functools import partial

import numpy as np
import torch
import transformers
from datasets import Dataset
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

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
T5 = {"model_type": "t5", "d_model": 32, "d_kv": 8, "d_ff": 64, "num_layers": 2, "num_heads": 4, "eos_token_id": 2}
T5 |= {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False, "decoder_start_token_id": 0}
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
        text_config=llama(words),
        image_token_id=processor.image_token_id,
        pad_token_id=0,
        scale_factor=2,
    )
    return transformers.Idefics3ForConditionalGeneration(config), processor


def llama(words, **kwargs):
    return {"model_type": "llama", "vocab_size": len(words), "pad_token_id": 0, **TEXT_MODEL, **kwargs}


def llava(next_generation=False, **text):
    words = tokenizer(["<image>"])
    size = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    name, images, grid = "Llava", transformers.CLIPImageProcessor, {}
    if next_generation:
        name, images = "LlavaNext", transformers.LlavaNextImageProcessor
        grid = {"image_grid_pinpoints": [[32, 64], [64, 32], [64, 64]]}
    processor = getattr(transformers, f"{name}Processor")(
        images(**size, **grid), words, 8, "default", CHAT_TEMPLATE, num_additional_image_tokens=1
    )
    config = getattr(transformers, f"{name}Config")(
        vision_config={"model_type": "clip_vision_model", **VISION_MODEL},
        # As in the real checkpoints, the embedding has more rows than the tokenizer has tokens.
        text_config=llama(words, vocab_size=len(words) + 4, **text),
        image_token_index=processor.image_token_id,
        **grid,
    )
    return getattr(transformers, f"{name}ForConditionalGeneration")(config), processor


def qwen(name):
    special = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    special |= {"vision_start": "<|vision_start|>", "vision_end": "<|vision_end|>"}
    words = tokenizer(special.values())
    images = transformers.Qwen2VLImageProcessor(patch_size=8, size={"shortest_edge": 256, "longest_edge": 4096})
    is_old = name.startswith("Qwen2")
    videos = transformers.Qwen2VLVideoProcessor() if is_old else transformers.Qwen3VLVideoProcessor()
    template = CHAT_TEMPLATE.replace("<image>", "<|vision_start|><|image_pad|><|vision_end|>")
    processor = getattr(transformers, f"{name if is_old else 'Qwen3VL'}Processor")(
        images, words, videos, chat_template=template
    )
    vision = {"depth": 2, "num_heads": 2, "patch_size": 8, "initializer_range": 0.2}
    later = {"hidden_size": 16, "intermediate_size": 32, "out_hidden_size": 32}
    vision |= {
        "Qwen2VL": {"embed_dim": 16, "hidden_size": 32},
        "Qwen2_5_VL": {**later, "window_size": 32, "fullatt_block_indexes": [1]},
        "Qwen3VL": {**later, "num_position_embeddings": 16, "deepstack_visual_indexes": [0]},
        "Qwen4": {**later, "num_position_embeddings": 16},
    }[name.removesuffix("Moe")]
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    text = {"vocab_size": len(words) + 64, "rope_parameters": rope, "bos_token_id": 1, "eos_token_id": 2, **TEXT_MODEL}
    text |= {} if is_old else {"head_dim": 8}
    if name == "Qwen3VLMoe":
        text |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    if name == "Qwen4":  # a recurrent block, and one that attends to the 8 tokens that it picks
        text |= {"layer_types": ["linear_attention", "indexed_attention"], "hc_count": 2, "hc_lowrank": 8}
        text |= {f"linear_{size}": 8 for size in ("key_head_dim", "value_head_dim")}
        text |= {f"linear_num_{kind}_heads": 2 for kind in ("key", "value")}
        text |= {"indexer_n_heads": 16, "indexer_head_dim": 8, "indexer_budget": 8, "indexer_compress_ratio": 2}
    config = getattr(transformers, f"{name}Config")(
        vision_config=vision,
        text_config=text,
        tie_word_embeddings=name == "Qwen2_5_VL",
        **{f"{role}_token_id": words.convert_tokens_to_ids(token) for role, token in special.items()},
    )
    model = getattr(transformers, f"{name}ForConditionalGeneration")(config)
    for key, parameter in model.named_parameters():
        if key.endswith("A_log"):  # as initialised, a recurrent block forgets each token at once
            parameter.data.fill_(-3)
    if name == "Qwen4":  # its gates start half shut, which flattens the logits until no prompt can steer them
        model.lm_head.weight.data *= 3
    return model, processor


def instructblip(t5=False):
    words, qformer_words = tokenizer(padding_side="right"), tokenizer()
    for each, form in ((words, "$A </s>" if t5 else "<s> $A"), (qformer_words, "<s> $A </s>")):
        each.backend_tokenizer.post_processor = processors.TemplateProcessing(form, None, [("<s>", 1), ("</s>", 2)])
    images = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.InstructBlipProcessor(images, words, qformer_words, num_query_tokens=4)
    text = llama(words, pad_token_id=None, eos_token_id=1)  # Vicuna's config and tokenizer disagree
    if t5:
        text = {**T5, "vocab_size": len(words)}
    config = transformers.InstructBlipConfig(
        vision_config=VISION_MODEL,
        qformer_config={**TEXT_MODEL, "vocab_size": len(words), "cross_attention_frequency": 1},
        text_config=text,
        num_query_tokens=4,
        image_token_index=words.convert_tokens_to_ids("<image>"),
        initializer_range=0.2,
    )
    model = transformers.InstructBlipForConditionalGeneration(config)
    if t5:  # Flan-T5's output layer is its own
        model.language_model.lm_head.weight = torch.nn.Parameter(0.2 * torch.randn(len(words), 32))
    return model, processor


def gemma3():
    """A window of 6 tokens, a picture whose tokens all see each other, and a scaled embedding."""
    named = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    words = tokenizer(named.values(), extra_special_tokens=named)
    images = transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.Gemma3Processor(images, words, CHAT_TEMPLATE.replace("<image>", named["boi_token"]), 4)
    window = {"sliding_window": 6, "layer_types": ["sliding_attention", "full_attention"]}
    config = transformers.Gemma3Config(
        text_config=llama(words, model_type="gemma3_text", head_dim=8, query_pre_attn_scalar=8, **window),
        vision_config=VISION_MODEL,
        mm_tokens_per_image=4,
        initializer_range=0.2,
        **{f"{name}_index": words.convert_tokens_to_ids(token) for name, token in named.items()},
    )
    model = transformers.Gemma3ForConditionalGeneration(config)
    model.model.multi_modal_projector.mm_input_projection_weight.data.normal_(0, 0.2)  # it starts as zeros
    return model, processor


def internvl():
    """The number of its tiles depends on the picture's shape."""
    named = {"start_image_token": "<img>", "end_image_token": "</img>", "context_image_token": "<image>"}
    named["video_token"] = "<video>"
    words = tokenizer(named.values(), extra_special_tokens=named)
    images = transformers.GotOcr2ImageProcessor(size={"height": 32, "width": 32}, max_patches=3)
    processor = transformers.InternVLProcessor(images, words, transformers.InternVLVideoProcessor(), 4, CHAT_TEMPLATE)
    config = transformers.InternVLConfig(
        vision_config=VISION_MODEL,
        text_config=llama(words, model_type="qwen2"),
        image_token_id=processor.image_token_id,
        image_seq_length=4,
    )
    return transformers.InternVLForConditionalGeneration(config), processor


def lfm2_vl():
    """Its first block is a convolution over the tokens."""
    words = tokenizer(["<image>", "<|image_start|>", "<|image_end|>"])
    images = transformers.Lfm2VlImageProcessor(
        encoder_patch_size=8, tile_size=32, min_image_tokens=2, max_image_tokens=16, do_image_splitting=False
    )
    processor = transformers.Lfm2VlProcessor(images, words, CHAT_TEMPLATE)
    config = transformers.Lfm2VlConfig(
        vision_config={**VISION_MODEL, "num_patches": 16, "vision_use_head": False},
        text_config=llama(words, model_type="lfm2", layer_types=["conv", "full_attention"], block_multiple_of=8),
        image_token_id=processor.image_token_id,
        projector_hidden_size=32,
    )
    return transformers.Lfm2VlForConditionalGeneration(config), processor


def paligemma():
    """It has no chat template, reads its whole prompt both ways, and caps its logits."""
    words = tokenizer(["<image>"], extra_special_tokens={"image_token": "<image>"})
    images = transformers.SiglipImageProcessor(size={"height": 32, "width": 32}, image_seq_length=16)
    processor = transformers.PaliGemmaProcessor(images, words)
    config = transformers.PaliGemmaConfig(
        vision_config={**VISION_MODEL, "vision_use_head": False},
        text_config=llama(words, model_type="gemma2", head_dim=8, final_logit_softcapping=3.0),
        image_token_index=processor.image_token_id,
        projection_dim=32,
        hidden_size=32,
    )
    return transformers.PaliGemmaForConditionalGeneration(config), processor


def blip2(t5=False):
    """Its `generate` encodes the picture, and hands the rest to the language model."""
    words = tokenizer()
    images = transformers.BlipImageProcessor(size={"height": 32, "width": 32})
    processor = transformers.Blip2Processor(images, words, num_query_tokens=4)
    text = {"model_type": "opt", "ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.2, **TEXT_MODEL}
    config = transformers.Blip2Config(
        vision_config=VISION_MODEL,
        qformer_config={**TEXT_MODEL, "cross_attention_frequency": 1},
        text_config={**(T5 if t5 else text), "vocab_size": len(words), "pad_token_id": 0},
        num_query_tokens=4,
        image_token_index=words.convert_tokens_to_ids("<image>"),
        initializer_range=0.2,
    )
    return transformers.Blip2ForConditionalGeneration(config), processor


PACKED = {
    "smolvlm": smolvlm,
    "llava": llava,
    "llava_next": partial(llava, next_generation=True, model_type="mistral", sliding_window=None),
    "qwen2_vl": partial(qwen, "Qwen2VL"),
    "qwen2_5_vl": partial(qwen, "Qwen2_5_VL"),
    "qwen3_vl": partial(qwen, "Qwen3VL"),
    "instructblip_vicuna": instructblip,
    "instructblip_t5": partial(instructblip, t5=True),
}
STOCK = {
    "gemma3": gemma3,
    "internvl": internvl,
    "lfm2_vl": lfm2_vl,
    "qwen3_vl_moe": partial(qwen, "Qwen3VLMoe"),
    "qwen4": partial(qwen, "Qwen4"),
}
# They have tests of their own, in tests/models/test_stock_path.py.
OTHERS = {
    "llava_with_a_window": partial(llava, model_type="mistral", sliding_window=6),
    "paligemma": paligemma,
    "blip2_opt": blip2,
    "blip2_t5": partial(blip2, t5=True),
}
FAMILIES = PACKED | STOCK | OTHERS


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

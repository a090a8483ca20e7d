"""Cut a batch into parts that fit in the memory that is free, and halve a part that runs out all the same."""

import logging
import math
from collections.abc import Callable, Sequence

import psutil
import torch
from accelerate.utils.memory import clear_device_cache, should_reduce_batch_size

from trl_vlm_halluc.errors import InputError
from trl_vlm_halluc.models.families.base import Family
from trl_vlm_halluc.models.packing import Prompt

USABLE = 0.7  # of the free memory. The estimate is rough, and an allocator wastes some
logger = logging.getLogger(__name__)


def free_bytes(device: torch.device) -> int:
    if device.type != "cuda":  # Apple's GPUs share the host's
        return psutil.virtual_memory().available
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


class Batches:
    def __init__(self, family: Family) -> None:
        self.model, config = family.model, family.text_model.config
        width, size = family.output_layer.in_features, family.output_layer.weight.element_size()
        heads = getattr(config, "num_attention_heads", 1)
        head_size = getattr(config, "head_dim", None) or width // heads
        keys = (getattr(config, "num_key_value_heads", None) or heads) * head_size
        self.stored_token = 2 * keys * getattr(config, "num_hidden_layers", 1) * size  # its keys and values
        self.passed_token = 20 * width * size  # about what one block holds of it at a time
        self.logits = 4 * 4 * family.output_layer.out_features  # sampling holds four copies, in fp32
        self.limit = math.inf  # bytes. It falls when memory runs out

    def run[Result](
        self,
        work: Callable[[slice], list[Result]],
        prompts: Sequence[Prompt],
        new_tokens: int,
        shares_prefixes: bool = False,
        estimate: bool = True,
    ) -> list[Result]:
        """The results of `work` on each part. Without `estimate`, a batch is cut only once memory has run out."""
        results: list[Result] = []
        while (start := len(results)) < len(prompts):
            room = min(self.limit, USABLE * free_bytes(self.model.device) if estimate else math.inf)
            needs = self._needs(prompts[start:], new_tokens, shares_prefixes)
            count = max(1, sum(need <= room for need in needs))
            try:
                results += work(slice(start, start + count))
                continue
            except RuntimeError as error:
                if not (isinstance(error, torch.OutOfMemoryError) or should_reduce_batch_size(error)):
                    raise
                if count == 1:
                    raise InputError(
                        f"There is not enough memory for one prompt of {len(prompts[start].ids)} tokens and a reply of "
                        f"{new_tokens}. Use a smaller model, half precision, smaller photos or a lower token limit."
                    ) from error
            self.limit = needs[count // 2 - 1]
            logger.warning("Memory ran out with %d rows at once. Going on with %d.", count, count // 2)
            clear_device_cache(garbage_collection=True)  # only here has the traceback let go of the tensors
        return results

    def _needs(self, prompts: Sequence[Prompt], new_tokens: int, shares_prefixes: bool) -> list[int]:
        """The bytes for the first prompt, for the first two, and so on. Rows are as long as the longest."""
        needs: list[int] = []
        photos, longest = set(), 0
        for rows, prompt in enumerate(prompts, 1):
            photos.add(prompt.image_key)
            longest = max(longest, len(prompt.ids))
            shared = len(prompt.image_embeds) if shares_prefixes else 0
            tokens = len(photos) * shared + rows * (longest - shared)
            need = tokens * self.passed_token + (tokens + rows * new_tokens) * self.stored_token + rows * self.logits
            needs.append(max(need, needs[-1] + 1) if needs else need)
        return needs

"""Frozen fp32 linear layers and a picture's attention on oneDNN, and CUDA graphs.

PyTorch sends fp32 matrix products on the CPU to MKL, which is slow for the few rows of a decoding step and does not
use AVX-512 on AMD processors. oneDNN ships in the same wheel, and is what `torch.compile` would call. The precision
stays as it is. Without AVX-512, oneDNN is the slower one, by half on column-major weights, and is not used.
"""

import ctypes
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

_ONEDNN_IS_FASTER = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _suits_onednn(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32 and _ONEDNN_IS_FASTER


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return linear(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return linear(grad, ctx.weight.t()), None, None


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`, on the fastest kernel for these tensors."""
    if weight.requires_grad or not _suits_onednn(weight):
        return nn.functional.linear(inputs, weight, bias)
    if inputs.requires_grad and torch.is_grad_enabled():
        return _FrozenLinear.apply(inputs, weight, bias)
    return _onednn_linear(inputs, weight, bias)


def _onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def has_native_bf16(device: torch.device) -> bool:
    """Where it has, bf16 is about twice as fast as fp32. Emulated, it is several times slower."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def suits_dense_attention(query: Tensor) -> bool:
    is_fast_bf16 = query.is_cpu and query.dtype == torch.bfloat16 and has_native_bf16(query.device)
    return (_suits_onednn(query) or is_fast_bf16) and not query.requires_grad


def dense_attention(query: Tensor, key: Tensor, value: Tensor, scaling: float) -> Tensor:
    """Attention with no mask, from [B, heads, T, D] to [B, T, heads, D]. One head's scores fit in the CPU's cache."""
    heads = (tensor.flatten(0, 1).contiguous() for tensor in (query * scaling, key, value.transpose(2, 3)))
    outputs = [_onednn_linear(_onednn_linear(q, k).softmax(-1), v) for q, k, v in zip(*heads, strict=True)]
    return torch.stack(outputs).view(query.shape).transpose(1, 2)


class FastLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def speed_up_linear_layers(model: nn.Module) -> None:
    """Move a model's linear layers to `linear`, in place. Their names, shapes and values stay as they are."""
    embeddings = {id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding)}
    for module in model.modules():
        if type(module) is nn.Linear and _suits_onednn(module.weight):
            module.__class__ = FastLinear
            # oneDNN reads column-major weights without repacking them. A tied embedding is read by rows.
            if id(module.weight) not in embeddings:
                module.weight.data = module.weight.data.t().contiguous().t()
    if platform.libc_ver()[0] == "glibc":
        # The old weights were allocated by the loader's threads, whose heaps would hold on to them for good.
        ctypes.CDLL(None).malloc_trim(0)


class Replayed:
    """Calls `step`, which must work on the same GPU tensors each time. After a few calls, replays its kernels."""

    PLAIN_CALLS = 3  # they warm the libraries up, and a short reply ends before a recording would pay

    def __init__(self, step: Callable[[], Tensor]) -> None:
        self.step, self.calls, self.graph = step, 0, torch.cuda.CUDAGraph()

    def __call__(self) -> Tensor:
        self.calls += 1
        if self.calls <= self.PLAIN_CALLS:
            return self.step()
        if self.calls == self.PLAIN_CALLS + 1:
            with torch.cuda.graph(self.graph, capture_error_mode="thread_local"):  # NCCL has threads of its own
                self.output = self.step()
        self.graph.replay()
        return self.output


def frozen[Model: nn.Module](model: Model) -> Model:
    """Ready a model for inference alone, on the accelerator if there is one."""
    model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu").eval().requires_grad_(False)
    speed_up_linear_layers(model)
    return model

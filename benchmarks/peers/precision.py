"""The precision in which PyTorch is fastest on this CPU."""

import torch


def fastest():
    """bfloat16 where the CPU computes it natively and PyTorch is not held to AVX2, and otherwise float32."""
    native = torch.cpu._is_avx512_bf16_supported() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if native else torch.float32

"""Tuned timm held to float32, to stand beside a runtime that has no bfloat16."""

from unittest.mock import patch

from benchmarks.peers.inference import with_timm


def tuned_timm(folder, job):
    import torch

    with patch("benchmarks.peers.precision.fastest", return_value=torch.float32):
        return with_timm(folder, job, tuned=True)

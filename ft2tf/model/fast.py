"""An inference-only copy of the face decoder."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from ft2tf.model.blocks import ConvBlock
from ft2tf.model.face import FaceDecoder, SkipFusionBlock, Skips
from ft2tf.model.visual import VisualFeatures


class FastDecoder:
    """Batch norm is folded into the convolutions, which run in `dtype`: by default, bf16 where the hardware has it."""

    def __init__(self, decoder: FaceDecoder, dtype: torch.dtype | None = None) -> None:
        self._dtype = dtype or _select_fastest_dtype(decoder.color.weight.device)
        self._decoder = copy.deepcopy(decoder).eval().requires_grad_(False)
        for block in list(self._decoder.modules()):
            if isinstance(block, ConvBlock | SkipFusionBlock):
                _fold_norm(block)
        for layers in self._decoder.children():
            layers.to(self._dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def compute_skips(self, visual: VisualFeatures, emotion_features: Tensor) -> Skips:
        maps = [each.to(self._dtype) for each in visual.maps]
        return self._decoder.compute_skips(
            VisualFeatures(visual.tokens, maps, visual.face), emotion_features.to(self._dtype)
        )

    def __call__(self, speech: Tensor, skips: Skips) -> Tensor:
        """As `FaceDecoder.forward`."""
        return self._decoder(speech.to(self._dtype), skips)


def _fold_norm(block: Any) -> None:
    """Fold the batch norm of a ConvBlock or a SkipFusionBlock into its convolutions."""
    is_transposed = isinstance(block.conv, nn.ConvTranspose2d)
    block.conv = fuse_conv_bn_eval(block.conv, block.norm, is_transposed)
    if hasattr(block, "skip"):
        block.skip = fuse_conv_bn_eval(block.skip, block.norm, is_transposed)
        block.conv.bias = None  # the skip's term carries it
    block.norm = nn.Identity()


def _select_fastest_dtype(device: torch.device) -> torch.dtype:
    """Emulated bf16 is slower than fp32."""
    on_cpu = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    on_gpu = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if on_cpu or on_gpu else torch.float32

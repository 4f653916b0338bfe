"""The default emotion encoder, on torch's own layers. sentence-transformers takes three seconds to import."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional

MINILM_ID = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 256  # its `max_seq_length`


class MiniLM:
    """A BERT encoder with mean pooling and normalization. Threads may share it."""

    def __init__(self, directory: Path, device: str | torch.device) -> None:
        config = json.loads((directory / "config.json").read_bytes())
        self._width = config["hidden_size"]
        self._layer_count, self._head_count = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon, self._device = config["layer_norm_eps"], device
        self._weights = load_file(directory / "model.safetensors", str(device))
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)

    @torch.inference_mode()
    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        token_ids = [self._tokenizer.encode(sentence).ids for sentence in sentences]
        vectors = np.empty((len(sentences), self._width), np.float32)
        for length in set(map(len, token_ids)):  # a batch of one length needs no mask
            indices = [index for index, ids in enumerate(token_ids) if len(ids) == length]
            batch = torch.tensor([token_ids[index] for index in indices], device=self._device)
            vectors[indices] = self._encode_tokens(batch).cpu().numpy()
        return vectors

    def _encode_tokens(self, ids: Tensor) -> Tensor:
        words, positions, types = (
            self._weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        hidden = self._apply_norm("embeddings", words[ids] + types[0] + positions[: ids.shape[1]])
        for layer in (f"encoder.layer.{index}" for index in range(self._layer_count)):
            projections = (
                self._apply_linear(f"{layer}.attention.self.{name}", hidden) for name in ("query", "key", "value")
            )
            queries, keys, values = (each.unflatten(-1, (self._head_count, -1)).transpose(1, 2) for each in projections)
            attended = functional.scaled_dot_product_attention(queries, keys, values).transpose(1, 2).flatten(2)
            hidden = self._add_residual(f"{layer}.attention.output", attended, hidden)
            expanded = functional.gelu(self._apply_linear(f"{layer}.intermediate.dense", hidden))
            hidden = self._add_residual(f"{layer}.output", expanded, hidden)
        return functional.normalize(hidden.mean(1))

    def _add_residual(self, name: str, inputs: Tensor, residual: Tensor) -> Tensor:
        return self._apply_norm(name, self._apply_linear(f"{name}.dense", inputs) + residual)

    def _apply_linear(self, name: str, inputs: Tensor) -> Tensor:
        return functional.linear(inputs, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _apply_norm(self, name: str, inputs: Tensor) -> Tensor:
        weight, bias = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(inputs, [self._width], weight, bias, self._epsilon)

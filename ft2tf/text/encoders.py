"""The two frozen text encoders: one for a sentence's emotion, and one for each word in its context."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions, open_model_directory
from ft2tf.imports import import_lock
from ft2tf.text.minilm import MINILM_ID, MiniLM

WINDOW_WORDS = 128  # longer texts are encoded in windows, so that the time is linear in their length
MAX_WORD_TOKENS = 12  # keeps a window inside GPT-Neo's 2,048 positions
KERNEL_OVERRIDES_VARIABLE = "LOCAL_KERNELS"


class EmotionEncoder:
    """One vector for each sentence, from any model that sentence-transformers loads. Threads may share it."""

    def __init__(
        self,
        model_id: str,
        device: str | torch.device = "cpu",
        download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS,
    ) -> None:
        with open_model_directory(model_id, download_options) as directory:
            load_model = MiniLM if model_id == MINILM_ID else _load_sentence_transformer
            self._encode = load_model(Path(directory), device)
        # Only the first call changes the tokenizer's padding settings, which is not thread-safe.
        self.width: int = self._encode([""]).shape[1]

    def __call__(self, sentences: Sequence[str]) -> np.ndarray:
        """Return float32 (N, width)."""
        return np.asarray(self._encode(list(sentences)), np.float32).reshape(len(sentences), self.width)


class LanguageEncoder:
    """One state for each word, from the first `layers` blocks of GPT-Neo (None for all of them)."""

    def __init__(
        self,
        model_id: str,
        layers: int | None,
        device: str | torch.device = "cpu",
        download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS,
    ) -> None:
        with import_lock:
            from transformers import AutoConfig, AutoModel, AutoTokenizer

            _import_gpt_neo_offline()
        with open_model_directory(model_id, download_options) as directory:
            config = AutoConfig.from_pretrained(directory, trust_remote_code=False)
            config.num_hidden_layers = min(layers or config.num_hidden_layers, config.num_hidden_layers)
            model = AutoModel.from_pretrained(
                directory, config=config, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
            self._tokenizer = AutoTokenizer.from_pretrained(directory, trust_remote_code=False).backend_tokenizer
        self._model = model.to(device).eval()
        self.width: int = config.hidden_size

    def __call__(self, words: Sequence[str]) -> np.ndarray:
        """Return float32 (W, width): the mean state of each word's tokens, whatever its case and punctuation."""
        windows = (words[start : start + WINDOW_WORDS] for start in range(0, len(words), WINDOW_WORDS))
        return np.concatenate([np.empty((0, self.width), np.float32), *map(self._encode_window, windows)])

    @torch.inference_mode()
    def _encode_window(self, words: Sequence[str]) -> np.ndarray:
        normalized = [" " + re.sub(r"[^\w']", "", word.lower()) for word in words]
        tokens = [self._tokenizer.encode(word, add_special_tokens=False).ids[:MAX_WORD_TOKENS] for word in normalized]
        ids = torch.tensor([[token for word in tokens for token in word]], device=self._model.device)
        states = self._model(input_ids=ids, use_cache=False).last_hidden_state[0]
        return torch.stack([part.mean(dim=0) for part in states.split([len(word) for word in tokens])]).cpu().numpy()


def _load_sentence_transformer(directory: Path, device: str | torch.device) -> Callable[[list[str]], Any]:
    with import_lock:
        from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(
        str(directory), device=str(device), local_files_only=True, model_kwargs={"use_safetensors": True}
    )
    return partial(model.encode, show_progress_bar=False)


@cache
def _import_gpt_neo_offline() -> None:
    """Importing GPT-Neo would download and run flash-attention kernels, unless they have a local override."""
    from transformers.modeling_flash_attention_utils import FLASH_ATTN_KERNEL_FALLBACK

    overrides = ":".join(f"{repo_id}={os.devnull}" for repo_id in FLASH_ATTN_KERNEL_FALLBACK.values())
    os.environ.setdefault(KERNEL_OVERRIDES_VARIABLE, overrides)
    try:
        import_module("transformers.models.gpt_neo.modeling_gpt_neo")
    finally:
        if os.environ.get(KERNEL_OVERRIDES_VARIABLE) == overrides:
            del os.environ[KERNEL_OVERRIDES_VARIABLE]

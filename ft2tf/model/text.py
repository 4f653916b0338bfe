"""The trained layers on the text side: queries for the cross-attention, emotions and phone durations."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ft2tf.errors import FT2TFError
from ft2tf.model.blocks import Gate, SequenceBlock
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.presets import EMOTIONS

SPEECH_KERNEL = 5  # frames
DURATION_WIDTH = 32
MEAN_PHONE_SECONDS = 0.08
MIN_EMOTION_PROBABILITY = 0.6  # below this the prediction is neutral, since a wrong expression is worse than none


class SpeechQueries(nn.Module):
    """One query for each frame, from its articulation and, with a language encoder, from its word."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        self.config = config
        self.articulation = nn.Linear(config.articulation_steps * config.articulation_features, config.width)
        if config.language_encoder:
            self.words = nn.Sequential(
                nn.LayerNorm(config.language_width, elementwise_affine=False),
                nn.Linear(config.language_width, config.width),
            )
            self.word_gate = Gate(config.width, config.context_dropout)
        self.blocks = nn.ModuleList(
            SequenceBlock(config.width, SPEECH_KERNEL, config.dropout) for _ in range(config.speech_blocks)
        )

    def forward(self, articulation: Tensor, word_states: Tensor | None, mask: Tensor | None, context: int) -> Tensor:
        """Return (B, T, W). The arguments are those of `FT2TFModel.forward`."""
        config, frame_count = self.config, articulation.shape[1] - 2 * context
        mask = articulation.new_ones(len(articulation), frame_count) if mask is None else mask
        queries = self.articulation(articulation.flatten(2) * config.phoneme_timing)
        if config.language_encoder:
            if word_states is None:
                raise FT2TFError(f"`word_states` is required, because `language_encoder` is {config.language_encoder}.")
            if not config.phoneme_timing:
                queries, word_states = (each.narrow(1, context, frame_count) for each in (queries, word_states))
                word_states, context = spread_words_evenly(word_states, mask), 0
            queries = queries + self.word_gate(self.words(word_states * config.language_text))
        input_mask = functional.pad(mask, (2 * context, 0), value=1)
        for block in self.blocks:
            queries = block(queries, input_mask)
        return queries.narrow(1, context, frame_count)


def spread_words_evenly(word_states: Tensor, mask: Tensor) -> Tensor:
    """Remove the timing of (B, T, D): drop the pauses, and divide the frames of `mask` (B, T) among the words."""
    frame_count = word_states.shape[1]
    is_new = word_states.diff(dim=1, prepend=torch.zeros_like(word_states[:, :1])).ne(0).any(-1)
    word_counts = (is_new & word_states.ne(0).any(-1) & mask.bool()).cumsum(1)
    frames = torch.arange(frame_count, device=word_states.device)
    word_numbers = frames * word_counts[:, -1:] // mask.count_nonzero(1)[:, None] + 1
    source_frames = torch.searchsorted(word_counts, word_numbers).clamp_max(frame_count - 1)
    return (word_states * mask[..., None]).take_along_dim(source_frames[..., None], 1)


class SentenceQuery(nn.Sequential):
    """Maps a sentence embedding (B, 1, D) to the global query (B, 1, W)."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__(
            nn.LayerNorm(config.emotion_width, elementwise_affine=False),
            nn.Linear(config.emotion_width, config.width),
            Gate(config.width, config.context_dropout),
        )


class EmotionClassifier(nn.Sequential):
    """Maps a sentence embedding (B, D) to logits (B, E)."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__(
            nn.LayerNorm(config.emotion_width, elementwise_affine=False),
            nn.Dropout(0.3),
            nn.Linear(config.emotion_width, len(EMOTIONS)),
        )

    def predict_ids(self, embedding: Tensor | None) -> Tensor:
        """Return indices (B,) of EMOTIONS."""
        probabilities, ids = self(embedding).softmax(1).max(1)
        return ids.where(probabilities >= MIN_EMOTION_PROBABILITY, EMOTIONS.index("neutral"))


class DurationPredictor(nn.Module):
    """Predicts how long each phone lasts, for speech without a voice."""

    def __init__(self, config: FT2TFConfig) -> None:
        super().__init__()
        self.articulation = nn.Linear(config.articulation_features, DURATION_WIDTH, bias=False)
        self.context = nn.Conv1d(DURATION_WIDTH, DURATION_WIDTH, 5, padding="same")
        self.head = nn.Linear(DURATION_WIDTH, 1)

    def forward(self, phones: Tensor) -> Tensor:
        """Map the phones between two pauses (B, phones, F), padded with zeros, to log seconds (B, phones)."""
        context = self.context(self.articulation(phones).tanh().transpose(1, 2)).transpose(1, 2)
        return self.head(context.tanh()).float().squeeze(-1) + math.log(MEAN_PHONE_SECONDS)

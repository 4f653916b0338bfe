"""The FT2TF network, which only wires its parts together."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from ft2tf.model.attention import CrossAttention
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.face import FaceDecoder
from ft2tf.model.module import ConfiguredModule
from ft2tf.model.motion import MotionHead, compute_speech_envelope
from ft2tf.model.mouth import MouthDecoder, MouthEncoder
from ft2tf.model.mouth_attention import MouthAttention
from ft2tf.model.presets import EMOTIONS, VIT_SIZES
from ft2tf.model.text import DurationPredictor, EmotionClassifier, SentenceQuery, SpeechQueries
from ft2tf.model.visual import VisualEncoder, VisualFeatures


@dataclass(frozen=True)
class FusionOutput:
    """Text features that have attended to the reference face. Both presets decode from these."""

    emotion_features: Tensor  # (B, 1, W)
    speech_features: Tensor  # (B, T, W)
    speech_envelope: Tensor  # (B, T) in 0..1, the gain of the motion
    emotion_ids: Tensor  # (B,), indices of EMOTIONS
    global_attention: Tensor | None
    local_attention: Tensor | None


class FT2TFNetwork(ConfiguredModule):
    """All that generation needs of `FT2TFModel`."""

    config: FT2TFConfig
    config_class = FT2TFConfig

    def create_layers(self) -> None:
        config = self.config
        is_paper = config.preset == "paper"
        # Stored optimizer states depend on this order.
        self.visual_encoder = _build_visual_encoder(config)
        self.speech_queries = SpeechQueries(config)
        self.duration_predictor = DurationPredictor(config)
        self.emotion_classifier = EmotionClassifier(config)
        self.emotion_query = SentenceQuery(config) if is_paper else nn.Linear(len(EMOTIONS), config.width)
        self.global_attention = CrossAttention(config) if config.global_attention else None
        self.local_attention = CrossAttention(config) if config.local_attention else None
        self.motion_head = MotionHead(config)  # for `paper`, only an auxiliary loss
        self.expression_head = None if is_paper else MotionHead(config)
        if is_paper:
            self.face_decoder = FaceDecoder(config)
            # The mean embedding of each emotion's example sentences, which stands for an emotion id.
            self.emotion_prototypes = nn.Buffer(torch.zeros(len(EMOTIONS), config.emotion_width))
        else:
            self.mouth_decoder = MouthDecoder(config)
            self.mouth_encoder = MouthEncoder()
        self.mouth_attention = MouthAttention(config) if config.has_mouth_attention else None

    def fuse(
        self,
        visual: VisualFeatures,
        articulation: Tensor,
        word_states: Tensor | None = None,
        sentence_embedding: Tensor | None = None,
        emotion_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        context_frames: int = 0,
    ) -> FusionOutput:
        """Run everything between the visual encoder and the decoders, on the arguments of `FT2TFModel.forward`."""
        if emotion_ids is None and sentence_embedding is None:
            emotion_ids = torch.zeros(len(articulation), dtype=torch.long, device=articulation.device)
        emotion_input, emotion_ids = self._encode_emotion(sentence_embedding, emotion_ids)
        emotion = self.emotion_query(emotion_input[:, None] * self.config.emotion_text)
        speech = self.speech_queries(articulation, word_states, attention_mask, context_frames)
        global_weights = local_weights = None
        if self.global_attention:
            emotion, global_weights = self.global_attention(emotion, visual.tokens, reference_mask)
        if self.local_attention:
            speech, local_weights = self.local_attention(speech, visual.tokens, reference_mask)
        envelope = compute_speech_envelope(articulation * self.config.phoneme_timing)
        envelope = envelope.narrow(1, context_frames, speech.shape[1])
        return FusionOutput(emotion, speech, envelope, emotion_ids, global_weights, local_weights)

    def decode_motion(self, fusion: FusionOutput) -> tuple[Tensor, Tensor]:
        """Return the offsets of speech (B, T, M, 3) and of the expression (B, M, 3), which is zero for `paper`."""
        motion = self.motion_head(fusion.speech_features) * fusion.speech_envelope[..., None, None]
        if self.expression_head is None:
            return motion, torch.zeros_like(motion[:, 0])
        return motion, self.expression_head(fusion.emotion_features)[:, 0]

    def _encode_emotion(self, embedding: Tensor | None, emotion_ids: Tensor | None) -> tuple[Tensor, Tensor]:
        """Return the input of `emotion_query`, and the given or predicted emotion ids."""
        ids = self.emotion_classifier.predict_ids(embedding) if emotion_ids is None else emotion_ids
        ids = ids * self.config.emotion_text
        if self.config.preset != "paper":
            return functional.one_hot(ids, len(EMOTIONS)).to(next(self.emotion_query.parameters()).dtype), ids
        return embedding if emotion_ids is None and embedding is not None else self.emotion_prototypes[ids], ids


def _build_visual_encoder(config: FT2TFConfig) -> nn.Module:
    if config.visual_backbone not in VIT_SIZES:
        return VisualEncoder(config)
    from ft2tf.model.vit import ViTEncoder  # its import would slow every other model's start

    return ViTEncoder(config)

"""The FT2TF network as a transformers model."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional
from transformers.utils import ModelOutput, can_return_tuple

from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.face import compute_pixel_loss
from ft2tf.model.motion import MOTION_UNIT
from ft2tf.model.network import FT2TFNetwork
from ft2tf.model.publishing import PublishableModel


@dataclass
class FT2TFOutput(ModelOutput):
    """The `live` preset gives offsets, in eye spans from the reference's rest shape; `paper` gives faces."""

    loss: Tensor | None = None  # if `labels` are given
    motion: Tensor | None = None  # (B, T, M, 3), the offsets that speech causes
    expression: Tensor | None = None  # (B, M, 3), the offsets that the emotion causes
    faces: Tensor | None = None  # (B, T, 3, 96, 96) in 0..1
    global_attention: Tensor | None = None  # (B, 1, N); None if the config disables it
    local_attention: Tensor | None = None  # (B, T, N)


class FT2TFModel(PublishableModel, FT2TFNetwork):
    """Maps speech features and a reference face to a talking face. `FT2TFProcessor` makes its inputs."""

    config: FT2TFConfig
    config_class = FT2TFConfig
    main_input_name = "pixel_values"

    def __init__(self, config: FT2TFConfig) -> None:
        config.check_values()
        super().__init__(config)
        self.create_layers()
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        pixel_values: Tensor,
        articulation: Tensor,
        word_states: Tensor | None = None,
        sentence_embedding: Tensor | None = None,
        emotion_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        reference_mask: Tensor | None = None,
        context_frames: int = 0,
        labels: Tensor | None = None,
    ) -> FT2TFOutput:
        """Generate T frames.

        Args:
            pixel_values: reference faces (B, K, 3, 96, 96) in 0..1.
            articulation: (B, C + T + C, S, F) in 0..1.
            word_states: (B, C + T + C, D), the language encoder's state of each frame's word; zero in silence.
            sentence_embedding: (B, D), from the emotion encoder.
            emotion_ids: (B,), indices of EMOTIONS, which override `sentence_embedding`. With neither, neutral.
            attention_mask: (B, T), 0 on the frames that pad a clip on the right.
            reference_mask: (B, K), 0 on the faces that pad a reference on the left.
            context_frames: C, the input frames at each end that only give context to their neighbors.
            labels: the target of `motion` or of `faces`, with its shape.
        """
        visual = self.visual_encoder(pixel_values)
        speech_inputs = (articulation, word_states, sentence_embedding, emotion_ids)
        fusion = self.fuse(visual, *speech_inputs, attention_mask, reference_mask, context_frames)
        scored = slice(None) if attention_mask is None else attention_mask.bool()
        outputs = {"global_attention": fusion.global_attention, "local_attention": fusion.local_attention}
        if self.config.preset == "paper":
            skips = self.face_decoder.compute_skips(visual, fusion.emotion_features)
            outputs["faces"] = faces = self.face_decoder(fusion.speech_features, skips)
            if labels is not None:
                outputs["loss"] = compute_pixel_loss(faces[scored], labels[scored], self.config.mouth_weight)
        else:
            outputs["motion"], outputs["expression"] = motion, _ = self.decode_motion(fusion)
            if labels is not None:
                outputs["loss"] = functional.smooth_l1_loss(motion[scored] / MOTION_UNIT, labels[scored] / MOTION_UNIT)
        return FT2TFOutput(**outputs)

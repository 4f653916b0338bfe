"""SyncNet, which scores whether five frames of lips are in sync with a window of audio."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedConfig

from ft2tf.model.blocks import ConvBlock, build_stage
from ft2tf.model.loading import StrictModel
from ft2tf.units import FACE_SIZE

SYNC_FRAMES = 5
SYNC_COLUMNS = 16  # of the mel spectrogram, with the same duration
LOGIT_SCALE = 10  # logits for a unit of cosine

# Channels as multiples of the first layer's, kernel, stride, padding, and residual blocks after it.
Layers = list[tuple[int, int, int | tuple[int, int], int, int]]
FACE_LAYERS: Layers = [
    (1, 7, 1, 3, 0),
    (2, 5, (1, 2), 1, 2),
    (4, 3, 2, 1, 3),
    (8, 3, 2, 1, 2),
    (16, 3, 2, 1, 2),
    (16, 3, 2, 1, 0),
    (16, 3, 1, 0, 0),
]
AUDIO_LAYERS: Layers = [(1, 3, 1, 1, 2), (2, 3, (3, 1), 1, 2), (4, 3, 3, 1, 2), (8, 3, (3, 2), 1, 2), (16, 3, 1, 0, 0)]


class SyncNetConfig(PreTrainedConfig):
    model_type = "ft2tf-syncnet"

    channels: int = 32


class SyncNet(StrictModel):
    config_class = SyncNetConfig
    main_input_name = "faces"

    def __init__(self, config: SyncNetConfig) -> None:
        super().__init__(config)
        self.face_encoder = _build_encoder(3 * SYNC_FRAMES, config.channels, FACE_LAYERS)
        self.audio_encoder = _build_encoder(1, config.channels, AUDIO_LAYERS)
        self.threshold = nn.Parameter(torch.zeros(()))
        self.post_init()

    def forward(self, faces: Tensor, mels: Tensor) -> Tensor:
        """Map N windows, as faces (B, N, 5, 3, 96, 96) in 0..1 and mels (B, N, 16, 80), to logits (B, N, N).

        Logit (b, i, j) is positive if the lips of window i match the audio of window j.
        """
        lips = faces[..., FACE_SIZE // 2 :, :].flatten(2, 3)
        lip_vectors, audio_vectors = (
            _compute_embeddings(self.face_encoder, 2 * lips - 1),
            _compute_embeddings(self.audio_encoder, mels.mT[:, :, None]),
        )
        return LOGIT_SCALE * ((lip_vectors[:, :, None] * audio_vectors[:, None]).sum(-1) - self.threshold)


def _build_encoder(inputs: int, channels: int, layers: Layers) -> nn.Sequential:
    encoder = nn.Sequential()
    for multiplier, kernel, stride, padding, depth in layers:
        outputs = multiplier * channels
        encoder.append(build_stage(ConvBlock(inputs, outputs, kernel, stride, padding), outputs, depth))
        inputs = outputs
    return encoder.append(nn.Conv2d(inputs, inputs, 1))


def _compute_embeddings(encoder: nn.Module, images: Tensor) -> Tensor:
    vectors = encoder(images.flatten(0, 1).contiguous(memory_format=torch.channels_last))
    return functional.normalize(vectors.flatten(1).float(), dim=1).unflatten(0, images.shape[:2])

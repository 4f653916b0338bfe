"""The audio encoder as a transformers model, which a run can save, resume and push to the Hub."""

from typing import Any

import numpy as np
import torch

from ft2tf.model.audio_encoder import STEPS_PER_FRAME, AudioEncoder, AudioEncoderConfig
from ft2tf.model.loading import StrictModel
from ft2tf.speech.viterbi import find_nearest_classes


class TrainableAudioEncoder(AudioEncoder, StrictModel):  # type: ignore[misc]
    config: AudioEncoderConfig
    main_input_name = "samples"

    def __init__(self, config: AudioEncoderConfig) -> None:
        super().__init__(config)
        self.create_layers()
        self.post_init()

    @torch.no_grad()
    def set_phone_classes(self, class_features: np.ndarray) -> None:
        """Replace the classes with (K, F). In a trained encoder, each takes the weights of the nearest old one."""
        if self.phone_features.any():
            old_features = self.phone_features.cpu().numpy()
            indices = [int(find_nearest_classes(features, old_features)) for features in class_features]
            for values in (self.output.weight, self.output.bias):
                steps = values.split(self.output_sizes)[1].unflatten(0, (STEPS_PER_FRAME, -1))
                phones = steps[:, self.config.articulation_features :]
                phones.copy_(phones[:, indices])
        self.phone_features.copy_(torch.from_numpy(class_features))

    def save_pretrained(self, *args: Any, **options: Any) -> None:
        """Store the weights in fp16. They load as float32."""
        options["state_dict"] = {name: weight.half() for name, weight in self.state_dict().items()}
        super().save_pretrained(*args, **options)

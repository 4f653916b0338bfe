"""The paper's discriminator, and the adversarial losses."""

from torch import Tensor, nn
from torch.nn import functional

# Channels as multiples of the first layer's, kernel, stride and padding.
LAYERS: list[tuple[int, int, int | tuple[int, int], int]] = [
    (1, 7, 1, 3),
    (2, 5, (1, 2), 2),
    (2, 5, 1, 2),
    *[(4, 5, 2, 2), (4, 5, 1, 2)],
    *[(8, 5, 2, 2), (8, 5, 1, 2)],
    *[(16, 3, 2, 1), (16, 3, 1, 1)],
    *[(16, 3, 2, 1), (16, 3, 1, 1)],
    *[(16, 3, 1, 0), (16, 1, 1, 0)],
]
NEGATIVE_SLOPE = 0.2


class Discriminator(nn.Sequential):
    """14 convolutions from images (B, 3, 48, 96) in 0..1 to logits (B,). The paper's first has 32 channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        input_channels = 3
        for multiplier, kernel, stride, padding in LAYERS:
            conv = nn.Conv2d(input_channels, multiplier * channels, kernel, stride, padding)
            nn.init.kaiming_normal_(conv.weight, NEGATIVE_SLOPE)  # with the default, activations vanish
            self.extend([conv, nn.LeakyReLU(NEGATIVE_SLOPE)])
            input_channels = conv.out_channels
        self.append(nn.Conv2d(input_channels, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(2 * images - 1).flatten().float()


def compute_adversarial_loss(fake_logits: Tensor) -> Tensor:
    return functional.softplus(-fake_logits).mean()


def compute_discriminator_loss(real_logits: Tensor, fake_logits: Tensor) -> Tensor:
    return functional.softplus(-real_logits).mean() + functional.softplus(fake_logits).mean()

"""The image and the text that the benchmarks share. The text is in no training set."""

import matplotlib.cbook
from PIL import Image

SENTENCES = [
    "The ferry left the harbour a little after seven, with the gulls close behind.",
    "Nobody on deck had brought a coat.",
    "By the time we reached the island, the wind had dropped and the water lay flat.",
    "A woman in a yellow van drove us up to the lighthouse.",
    "She told us that the keeper had moved away years ago, but that his bees were still there.",
    "We counted two hundred steps, then gave up and ate our lunch on the grass.",
]
PASSAGE = " ".join(SENTENCES)  # about 27 seconds
HEAD_BOX = (90, 40, 430, 380)  # in matplotlib's portrait of Grace Hopper


def make_portrait(width: int = 512, height: int = 512) -> Image.Image:
    """An image whose height is filled by a head."""
    photo = Image.open(str(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    image = Image.new("RGB", (width, height), "steelblue")
    image.paste(photo.resize((height, height), Image.Resampling.LANCZOS, HEAD_BOX), ((width - height) // 2, 0))
    return image

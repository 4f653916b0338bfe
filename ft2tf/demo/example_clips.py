"""Clips to compare without an upload: one from the GRID corpus, and those of a data set."""

from pathlib import Path

from ft2tf.data.corpus import find_sources
from ft2tf.data.source import Source
from ft2tf.errors import FT2TFError

GRID_CLIP = Path(__file__).parent / "grid_example.mp4"
TRANSCRIPT = "place white in J three please"
CREDIT = (
    "The example is speaker 2 of the GRID corpus (Cooke, Barker, Cunningham and Shao, 2006), CC BY 4.0, re-encoded."
)
MAX_EXAMPLE_COUNT = 200  # of a data set's clips


def find_example_clips(directory: Path) -> dict[str, Source]:
    """Return evenly spaced clips of a data set, by name."""
    sources = find_sources(directory, read_splits=False)
    clips = [source for source in sources if not (source.is_audio_only or source.is_still)]
    if not clips:
        raise FT2TFError(f"There are no clips in {directory}. Give --examples a directory of videos.")
    count = min(len(clips), MAX_EXAMPLE_COUNT)
    selected = (clips[index * len(clips) // count] for index in range(count))
    return {clip.name: clip for clip in selected}

"""The one type that every speech front end produces."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ft2tf.media.subtitles import Caption
from ft2tf.text.articulation import compute_frame_features
from ft2tf.text.timeline import Timeline, Word
from ft2tf.units import FPS

CONTEXT_FRAMES = 10  # C, at each end of a chunk, so that the motion is continuous across chunks
WITHOUT_CONTEXT = slice(CONTEXT_FRAMES, -CONTEXT_FRAMES)
ACCENT_LEAD_SECONDS = 0.14  # by which a head movement starts before its stressed vowel
FULL_ACCENT_SECONDS = 0.14  # a stressed vowel of this duration has strength 1


@dataclass(frozen=True)
class Accent:
    """A moment of emphasis, which head and brow motion follow."""

    frame: float  # of its onset, from the start of the chunk
    strength: float  # 0..1, from duration or energy
    pitch_strength: float | None = None  # 0..1; None if the pitch is unknown


@dataclass(frozen=True, eq=False)
class SpeechChunk:
    """T frames of speech. Times are seconds from the first of them."""

    articulation: np.ndarray  # float32 (C + T + C, S, F) in 0..1
    word_indices: np.ndarray  # int64 (C + T + C,), into `words`; -1 where no word is known
    words: tuple[Word, ...] = ()
    accents: tuple[Accent, ...] = ()
    sentence: str | None = None  # the text from which the emotion is predicted
    captions: tuple[Caption, ...] = ()
    motion: np.ndarray | None = None  # float32 (T, M, 3) from the audio encoder; `words` add the motion head's
    samples: np.ndarray | None = None  # float32 (n,) or (n, channels), the audio of the T frames
    sample_rate: int | None = None
    emotion: str | None = None  # from a script, which overrides the video's

    @property
    def frame_count(self) -> int:
        return len(self.articulation) - 2 * CONTEXT_FRAMES

    @classmethod
    def from_timeline(cls, timeline: Timeline, frames: range, sentence: str, caption: Caption) -> SpeechChunk:
        """Cut `frames` out of a timeline. `caption` is on the timeline's clock."""
        window = frames.start - CONTEXT_FRAMES, len(frames) + 2 * CONTEXT_FRAMES
        start, stop = frames.start / FPS, frames.stop / FPS
        used, word_indices = np.unique(np.append(timeline.get_word_indices(*window), -1), return_inverse=True)
        words = (timeline.words[index] for index in used[1:])
        accents = (
            Accent(onset * FPS - frames.start, min((phone.end - phone.start) / FULL_ACCENT_SECONDS, 1))
            for phone in timeline.phones
            if phone.stress == 1 and start <= (onset := max(phone.start - ACCENT_LEAD_SECONDS, 0)) < stop
        )
        return cls(
            compute_frame_features(timeline, *window),
            word_indices[:-1] - 1,
            tuple(replace(word, start=word.start - start, end=word.end - start) for word in words),
            tuple(accents),
            sentence,
            (caption.shift_times(-start),),
        )


def join_with_context(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate the per-frame arrays of consecutive chunks, keeping only the outermost context."""
    inner = (array[WITHOUT_CONTEXT] for array in arrays)
    return np.concatenate([arrays[0][:CONTEXT_FRAMES], *inner, arrays[-1][-CONTEXT_FRAMES:]])

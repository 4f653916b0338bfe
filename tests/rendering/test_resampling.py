from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from ft2tf.media.clip import Clip

TEXT = "Bob paid. Mama saw a map."


@pytest.fixture(scope="module")
def small_face(pipe, portrait):
    return pipe.load_face(Image.open(portrait).reduce(3))


@pytest.fixture(scope="module")
def reference(pipe, small_face):
    return pipe(TEXT, face=small_face, emotion="neutral")


@pytest.mark.parametrize("fps", [10, Fraction(30_000, 1001), 50])
def test_another_rate_keeps_the_audio_the_captions_and_the_timing_of_the_motion(pipe, small_face, reference, fps):
    clip = pipe(TEXT, face=small_face, emotion="neutral", fps=fps)
    assert clip.fps == fps and 0 <= clip.duration - reference.duration < 1 / fps
    np.testing.assert_array_equal(clip.audio[: len(reference.audio)], reference.audio)
    assert [word.start for word in clip.words] == pytest.approx([word.start for word in reference.words])
    assert (clip.frames[1:] != clip.frames[:-1]).any((1, 2, 3)).mean() > 0.97  # rendered, not repeated

    def measure_error(lag):
        indices = ((np.arange(len(clip.frames)) + 0.5) * float(25 / fps) + lag).astype(int)
        return np.abs(clip.frames - reference.frames.take(indices, 0, mode="clip").astype(np.int16)).mean()

    assert measure_error(0) < 0.8 * min(measure_error(-1), measure_error(1))


def test_the_frames_do_not_depend_on_how_the_audio_is_cut(pipe, small_face, reference):
    samples, options = reference.audio[:20_000], {"face": small_face, "sample_rate": reference.sample_rate, "fps": 60}
    whole, cut = (Clip.join(pipe.stream(audio=audio, **options)) for audio in (samples, iter(np.split(samples, 40))))
    np.testing.assert_array_equal(cut.audio, whole.audio)
    assert np.abs(cut.frames.astype(int) - whole.frames).mean() < 0.01


def test_a_clip_plays_at_its_own_speed(pipe, portrait, tmp_path):
    frames = np.array(Image.open(portrait).reduce(3))[None].repeat(30, 0)
    frames[:, :16, :16] = 8 * np.arange(30)[:, None, None, None]
    clip = pipe("Hello.", face=Clip(frames).save(tmp_path / "face.mp4"), voice=None, emotion="neutral", fps=50)
    assert (clip.frames[:40, 4, 4, 1] / 8).round().tolist() == [index // 2 for index in range(40)]

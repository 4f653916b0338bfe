import sys

import numpy as np
import pytest
from moviepy import concatenate_videoclips

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio, stream_audio
from ft2tf.media.clip import Clip
from ft2tf.media.video import read_frames


def make_tone(sample_count, rate, frequencies):
    return 0.5 * np.sin(2 * np.pi * np.multiply.outer(np.arange(sample_count) / rate, frequencies))


def make_clip(frame_count, frequencies=None, rate=22_050):
    """Frame k has the gray level 4 * k, modulo 256. The audio has one tone per channel."""
    frames = (4 * np.arange(frame_count)).astype(np.uint8).repeat(16 * 16 * 3).reshape(-1, 16, 16, 3)
    return Clip(frames, None if frequencies is None else make_tone(frame_count * rate // 25, rate, frequencies), rate)


def test_every_frame_is_returned_once_for_any_length():
    for frame_count in range(1, 130):
        clip = make_clip(frame_count)
        np.testing.assert_array_equal(list(clip.to_moviepy().iter_frames()), clip.frames)


@pytest.mark.parametrize("frequencies", [2000, [440, 2000], [100, 200, 300, 400, 500, 600]])
def test_samples_channels_and_rate_are_kept(frequencies):
    clip = make_clip(29, frequencies)
    audio = clip.to_moviepy().audio
    expected = np.column_stack([clip.audio] * (2 if clip.audio.ndim == 1 else 1))
    assert (audio.fps, audio.nchannels) == (22_050, expected.shape[1])
    np.testing.assert_allclose(np.concatenate(list(audio.iter_chunks(2000))), expected, atol=1e-6)


# In floating point, 29 / 25 * 25 and 57 / 25 * 25 are less than 29 and 57.
@pytest.mark.parametrize("frame_count", [1, 29, 57])
@pytest.mark.parametrize("frequencies", [None, 2000, [440, 2000]])
def test_the_written_file_matches_the_clip(tmp_path, frame_count, frequencies):
    video, path = make_clip(frame_count, frequencies).to_moviepy(), tmp_path / "a.mkv"
    video.write_videofile(path, codec="ffv1", audio_codec="pcm_s16le", temp_audiofile=tmp_path / "a.wav", logger=None)
    assert [round(frame.mean() / 4) for frame in read_frames(path)] == list(range(frame_count))
    if frequencies is None:
        with pytest.raises(FT2TFError, match="no audio track"):
            stream_audio(path)
    else:
        rate, blocks = stream_audio(path)
        expected = make_tone(frame_count * rate // 25, rate, np.broadcast_to(frequencies, 2))
        np.testing.assert_allclose(np.concatenate(list(blocks))[:-1], expected[:-1], atol=0.005)


def test_default_settings_write_an_mp4_with_the_same_length_and_pitch(tmp_path):
    video, path = make_clip(29, 440).to_moviepy(), tmp_path / "a.mp4"
    video.write_videofile(path, temp_audiofile_path=tmp_path, logger=None)
    samples = read_audio(path)
    assert len(list(read_frames(path))) == 29
    assert len(samples) / 16_000 == pytest.approx(video.duration, abs=0.04)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440


def test_mono_clips_can_be_concatenated_by_moviepy():
    first, second = make_clip(25, 440), make_clip(50, 880)
    video, expected = concatenate_videoclips([first.to_moviepy(), second.to_moviepy()]), Clip.join([first, second])
    np.testing.assert_array_equal(list(video.iter_frames()), expected.frames)
    np.testing.assert_allclose(video.audio.to_soundarray()[:, 0], expected.audio, atol=1e-5)


def test_the_error_without_moviepy_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "moviepy", None)
    with pytest.raises(FT2TFError, match="pip install --no-deps moviepy"):
        make_clip(1).to_moviepy()

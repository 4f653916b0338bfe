import tracemalloc

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import MonoConverter, read_audio, stream_audio


def make_tone(rate, channels=1, seconds=1):
    """440 Hz at half of full scale, silent for the first half second."""
    time = np.arange(seconds * rate) / rate
    return np.tile(0.5 * np.sin(2 * np.pi * 440 * time) * (time >= 0.5), (channels, 1))


def find_onset(samples):
    return np.argmax(np.abs(samples) > 0.2) / 16_000


@pytest.mark.parametrize(
    ("name", "codec", "rate", "channels"),
    [
        ("a.wav", "pcm_s16le", 44_100, 2),
        ("a.wav", "pcm_u8", 8000, 1),
        ("a.wav", "pcm_s24le", 96_000, 6),
        ("a.mp3", "libmp3lame", 44_100, 2),
        ("a.m4a", "aac", 48_000, 1),
        ("a.flac", "flac", 22_050, 2),
        ("a.aiff", "pcm_s16be", 44_100, 2),
        ("a.caf", "pcm_s16le", 44_100, 1),
        ("a.ogg", "libopus", 48_000, 1),
        ("a.webm", "libopus", 48_000, 2),
    ],
)
def test_any_format_becomes_mono_at_the_speech_rate(make_media, name, codec, rate, channels):
    samples = read_audio(make_media(name, audio=make_tone(rate, channels), audio_codec=codec, rate=rate))
    assert samples.dtype == np.float32
    assert samples.shape == pytest.approx((16_000,), abs=40)
    assert find_onset(samples) == pytest.approx(0.5, abs=0.002)
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440
    assert samples[9000:15_000].std() == pytest.approx(0.5 / np.sqrt(2), rel=0.07)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(("video_start", "audio_start"), [(0, 0), (0.2, 0), (0, 0.3), (2, 1.9)])
def test_sample_zero_is_the_first_video_frame(make_media, quadrants, name, video_start, audio_start):
    times = video_start + np.arange(25) / 25
    path = make_media(name, [quadrants] * 25, times=times, audio=make_tone(48_000), audio_start=audio_start)
    assert find_onset(read_audio(path)) == pytest.approx(0.5 + audio_start - video_start, abs=0.003)


def test_a_dropout_becomes_silence(make_media, tmp_path):
    original = make_media("a.mkv", audio=make_tone(48_000), audio_codec="flac")
    with av.open(original) as source, av.open(tmp_path / "b.mkv", "w") as copy:
        copy.add_stream_from_template(source.streams.audio[0])
        copy.mux([packet for packet in source.demux() if packet.size and not 100 < packet.pts < 300])
    assert find_onset(read_audio(tmp_path / "b.mkv")) == pytest.approx(0.5, abs=0.003)


def test_joined_mp3_files_are_read_to_the_end(make_media):
    path = make_media("a.mp3", audio=make_tone(44_100, 2), audio_codec="libmp3lame", rate=44_100)
    second = make_media("b.mp3", audio=make_tone(48_000), audio_codec="libmp3lame")
    path.write_bytes(path.read_bytes() + second.read_bytes())
    assert len(read_audio(path, 8000)) / 8000 == pytest.approx(2, abs=0.1)


def test_a_video_without_audio_is_rejected(make_media, quadrants):
    with pytest.raises(FT2TFError, match=r"a\.mp4.*no audio track"):
        read_audio(make_media("a.mp4", [quadrants]))


@pytest.mark.parametrize(("name", "codec"), [("a.flac", "flac"), ("a.mp3", "libmp3lame"), ("a.m4a", "aac")])
def test_a_truncated_recording_is_rejected(make_media, name, codec):
    path = make_media(name, audio=make_tone(16_000, seconds=3), audio_codec=codec, rate=16_000)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FT2TFError, match="damaged"):
        read_audio(path)


@pytest.mark.parametrize("channel_count", [1, 2, 6])
def test_a_stream_has_the_rate_and_channels_of_its_source(make_media, channel_count):
    audio = np.random.default_rng(0).uniform(-1, 1, (channel_count, 20_000)).astype(np.float32)
    rate, blocks = stream_audio(make_media("a.wav", audio=audio, audio_codec="pcm_f32le", rate=44_100))
    assert rate == 44_100
    np.testing.assert_array_equal(np.concatenate(list(blocks)), audio.T.squeeze(), strict=True)


@pytest.mark.parametrize(("channel_count", "gains"), [(1, [[1], [-1]]), (2, [[1]])])
def test_a_stream_keeps_its_first_format_when_the_source_changes(make_media, channel_count, gains):
    path = make_media(
        "a.mp3",
        audio=np.random.default_rng(0).normal(0, 0.1, (channel_count, 2 * 44_100)),
        audio_codec="libmp3lame",
        rate=44_100,
    )
    appended = make_media("b.mp3", audio=make_tone(48_000) * gains, audio_codec="libmp3lame")
    path.write_bytes(path.read_bytes() + appended.read_bytes())
    rate, blocks = stream_audio(path)
    samples = np.concatenate(list(blocks))
    assert (rate, samples[0].size) == (44_100, channel_count)
    assert len(samples) / rate == pytest.approx(3, abs=0.1)
    assert samples[-15_000:-5000].std() == pytest.approx(0.5 / np.sqrt(2), rel=0.07)


def test_a_stream_lasts_up_to_four_hours_in_constant_memory(make_media, quadrants):
    def make_video(hours):
        return make_media("a.mkv", [quadrants], audio=make_tone(8000, 2), rate=8000, audio_start=hours * 3600)

    path = make_video(3.9)
    tracemalloc.start()
    try:
        sample_count = sum(map(len, stream_audio(path)[1]))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sample_count / 8000 == pytest.approx(3.9 * 3600 + 1, abs=0.2)
    assert peak_bytes < 2**20
    with pytest.raises(FT2TFError, match="limit of 30 minutes"):
        read_audio(path)
    with pytest.raises(FT2TFError, match="limit of 240 minutes"):
        stream_audio(make_video(4.1))


@pytest.mark.parametrize(
    ("gains", "expected_gain"),
    [
        ([1, -1], 1),
        ([1, -0.7], 1),
        ([-0.3, 1], 1),
        ([1, 1, 1, -1, -1, -1], 1),
        ([0, 0, 0, 0, 1, -1], 0.2),
        ([1, 0.5], 0.75),
        ([0, 1], 0.5),
    ],
)
def test_channels_are_averaged_unless_they_cancel(make_media, gains, expected_gain):
    tone = make_tone(16_000)[0]
    path = make_media("a.wav", audio=np.outer(gains, tone), audio_codec="pcm_f32le", rate=16_000)
    np.testing.assert_allclose(read_audio(path)[8320:], expected_gain * tone[8320:], atol=1e-6)


def convert_blocks(blocks, source_rate, target_rate=16_000):
    converter = MonoConverter(source_rate, target_rate)
    return np.concatenate([*map(converter.push, blocks), converter.finish()])


def test_an_in_phase_voice_is_kept_under_louder_antiphase_music():
    voice, music = np.random.default_rng(0).normal(0, [[0.03], [0.1]], (2, 16_000))
    mono = convert_blocks([np.column_stack([voice + music, voice - music])], 16_000)
    assert mono @ voice / (voice @ voice) == pytest.approx(1, abs=0.1)


def test_the_downmix_follows_a_change_of_polarity():
    signal = np.random.default_rng(0).normal(0, 0.1, 6 * 16_000)
    gains = np.repeat([0.5, -0.5, 0.5], 2 * 16_000)
    mono = convert_blocks([np.column_stack([signal, gains * signal])], 16_000)
    for end, expected_gain in [(32_000, 0.75), (64_000, 1), (96_000, 0.75)]:
        np.testing.assert_allclose(mono[end - 8000 : end], expected_gain * signal[end - 8000 : end], atol=1e-6)


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.lists(st.integers(0, 9000)), st.sampled_from([8000, 11_025, 16_000, 44_100]), st.sampled_from([1, 2, 6]))
def test_conversion_is_causal_and_independent_of_block_sizes(boundaries, rate, channel_count):
    audio = np.random.default_rng(0).normal(0, 0.1, (9000, channel_count)).astype(np.float32)
    audio[3000:, 1:] -= 3 * audio[3000:, :1]
    expected = convert_blocks([audio.squeeze()], rate)
    assert len(expected) == pytest.approx(9000 * 16_000 / rate, abs=1)
    converter, outputs, input_count = MonoConverter(rate), [], 0
    for block in np.split(audio.squeeze(), sorted(boundaries)):
        outputs.append(converter.push(block))
        input_count += len(block)
        assert input_count / rate - sum(map(len, outputs)) / 16_000 < 0.023
    np.testing.assert_array_equal(np.concatenate([*outputs, converter.finish()]), expected, strict=True)


@pytest.mark.parametrize(
    ("blocks", "cause"),
    [
        ([np.zeros(9, np.int16)], "got int16"),
        ([np.full(9, np.nan)], "finite"),
        ([np.zeros(9), np.zeros((9, 2))], "changed from 1 to 2"),
    ],
)
def test_invalid_blocks_are_rejected(blocks, cause):
    with pytest.raises(FT2TFError, match=cause):
        convert_blocks(blocks, 16_000)

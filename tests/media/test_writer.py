from fractions import Fraction

import av
import numpy as np
import pytest

from ft2tf.errors import FT2TFError
from ft2tf.media.audio import read_audio, stream_audio
from ft2tf.media.clip import Clip
from ft2tf.media.encoder import VideoEncoder
from ft2tf.media.subtitles import Caption
from ft2tf.media.video import read_frames
from ft2tf.media.video_alpha import decode_with_alpha
from ft2tf.media.writer import MAX_QUEUED_FRAMES, write_video


def make_gray_frames(count, level=0):
    return np.full((count, 32, 32, 3), level, np.uint8)


def test_the_file_is_browser_compatible_and_its_only_metadata_is_the_ai_notice(
    tmp_path, capfd, quadrants, measure_color_error
):
    path = Clip(quadrants[None].repeat(10, 0), np.zeros(8820, np.float32), 22_050).save(tmp_path / "a.mp4")
    with av.open(path) as container:
        video, audio = (stream.cctx for stream in container.streams)
        assert (video.name, video.pix_fmt, audio.name) == ("h264", "yuv420p", "aac")
        assert (video.colorspace, video.color_primaries, video.color_trc, video.color_range) == (1, 1, 1, 1)
        assert set(container.metadata) == {"major_brand", "minor_version", "compatible_brands", "comment"}
        assert "AI-generated" in container.metadata["comment"]
    assert path.read_bytes().index(b"moov") < path.read_bytes().index(b"mdat")
    assert max(measure_color_error(frame, quadrants) for frame in read_frames(path)) <= 2
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("rate", [16_000, 22_050, 48_000, 12_345])
def test_audio_and_video_stay_synchronized_across_uneven_clips(tmp_path, rate):
    beep = (0.8 * np.cos(np.arange(rate // 25) * 2 * np.pi * 500 / rate)).astype(np.float32)
    clips = [
        Clip(make_gray_frames(7), np.zeros(100, np.float32), rate),
        Clip(make_gray_frames(0), np.zeros(0, np.float32), rate),
        Clip(make_gray_frames(3), np.zeros(rate, np.float32), rate),
        Clip(make_gray_frames(5)),
        Clip(make_gray_frames(1, 255), beep, rate, (Caption("Beep.", 0, 0.5),)),
        Clip(make_gray_frames(4)),
    ]
    result = write_video(clips, tmp_path / "a.mp4")
    assert (result.frame_count, result.captions) == (20, (Caption("Beep.", 0.6, 1.1),))
    assert [frame.mean() > 128 for frame in read_frames(result.path)] == [index == 15 for index in range(20)]
    samples = read_audio(result.path, rate)
    assert len(samples) == pytest.approx(0.8 * rate, abs=1)
    assert np.argmax(samples > 0.4) == pytest.approx(0.6 * rate, abs=2)
    with av.open(result.path) as container:
        assert [float(s.duration * s.time_base) for s in container.streams] == pytest.approx([0.8, 0.8], abs=1e-4)
    joined = Clip.join(clips)
    assert (joined.duration, len(joined.audio), joined.captions) == (0.8, rate * 4 // 5, result.captions)


def test_the_bytes_do_not_depend_on_the_run_or_on_where_clips_are_cut(tmp_path):
    rng = np.random.default_rng(0)
    frames, blocks = rng.integers(256, size=(6, 5, 32, 32, 3), dtype=np.uint8), rng.normal(0, 0.1, (6, 3200))
    clips = [Clip(images, audio, 16_000) for images, audio in zip(frames, blocks, strict=True)]
    streamed = write_video(clips, tmp_path / "a.mp4").path
    assert streamed.read_bytes() == Clip.join(clips).save(tmp_path / "b.mp4").read_bytes()


def test_a_silent_clip_of_odd_size_has_even_sides_and_no_audio_track(tmp_path):
    with av.open(Clip(np.zeros((1, 33, 47, 3), np.uint8)).save(tmp_path / "a.mp4")) as container:
        assert [(stream.cctx.width, stream.cctx.height) for stream in container.streams] == [(46, 32)]


def test_the_encoder_queue_is_bounded(tmp_path, monkeypatch):
    encoded = []
    write = VideoEncoder.write
    monkeypatch.setattr(VideoEncoder, "write", lambda self, frames: (write(self, frames), encoded.extend(frames)))

    def generate_clips():
        for generated_count in range(0, 600, 10):
            assert generated_count - len(encoded) <= MAX_QUEUED_FRAMES
            yield Clip(make_gray_frames(10))

    assert write_video(generate_clips(), tmp_path / "a.mp4").frame_count == 600


@pytest.mark.parametrize(
    ("clips", "cause"),
    [
        ([], "no frames"),
        ([Clip(make_gray_frames(1)), Clip(make_gray_frames(1)[:, :16])], "same size"),
        ([Clip(make_gray_frames(1)), Clip(make_gray_frames(1), np.zeros(640), 16_000)], "sample rate"),
        (
            [Clip(make_gray_frames(1), np.zeros(640), 16_000), Clip(make_gray_frames(1), np.zeros((640, 2)), 16_000)],
            "same channels",
        ),
    ],
)
def test_clips_that_make_no_video_are_rejected(tmp_path, clips, cause):
    with pytest.raises(FT2TFError, match=cause):
        write_video(clips, tmp_path / "a.mp4")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("rate", "channel_count"), [(44_100, 2), (96_000, 2), *((48_000, n) for n in range(3, 9))])
def test_every_channel_is_kept_at_the_sample_rate_of_the_clip(tmp_path, rate, channel_count):
    frequencies = 30 + 10 * np.arange(channel_count)  # Hz; low enough for the LFE channel
    audio = 0.5 * np.sin(2 * np.pi * np.outer(np.arange(rate * 2 // 5) / rate, frequencies))
    clips = [Clip(make_gray_frames(5), half, rate) for half in np.split(audio, 2)] + [Clip(make_gray_frames(5))]
    expected = np.pad(audio, ((0, rate // 5), (0, 0)))
    np.testing.assert_allclose(Clip.join(clips).audio, expected, atol=1e-6)
    actual_rate, blocks = stream_audio(write_video(clips, tmp_path / "a.mp4").path)
    actual = np.concatenate(list(blocks))
    assert (actual_rate, actual.shape) == (rate, expected.shape)
    assert (actual - expected).std(axis=0).max() < 0.05  # swapped channels give 0.4


@pytest.mark.parametrize("audio", [np.zeros((2, 640)), np.zeros((640, 0)), np.zeros(640, np.int16)])
def test_audio_of_the_wrong_shape_or_type_is_rejected(audio):
    with pytest.raises(FT2TFError, match="`audio` must be float"):
        Clip(make_gray_frames(1), audio, 16_000)


@pytest.mark.parametrize(
    ("name", "has_alpha", "codecs"),
    [
        ("a.webm", False, ["vp9", "opus"]),
        ("a.mov", False, ["h264", "aac"]),
        ("a.webm", True, ["vp9", "opus"]),
        ("a.MOV", True, ["prores", "pcm_s16le"]),
    ],
)
def test_the_suffix_selects_the_container(tmp_path, quadrants, measure_color_error, name, has_alpha, codecs):
    alpha = np.array([[255, 128], [0, 255]], np.uint8).repeat(32, 0).repeat(48, 1)
    image, fps = np.dstack([quadrants, alpha]) if has_alpha else quadrants, Fraction(30_000, 1001)
    path = Clip(image[None].repeat(6, 0), np.zeros((4410, 4), np.float32), 22_050, fps=fps).save(tmp_path / name)
    with av.open(path) as container:
        assert [stream.cctx.name for stream in container.streams] == codecs
        assert "AI-generated with FT2TF" in container.metadata.values()
        frames = list(decode_with_alpha(container, container.streams.video[0]))
    assert [frame.time for frame in frames] == pytest.approx([float(index / fps) for index in range(6)], abs=1e-3)
    assert measure_color_error(frames[-1].to_ndarray(format="rgba" if has_alpha else "rgb24"), image) <= 3


@pytest.mark.parametrize(
    ("name", "channel_count", "fps", "cause"),
    [("a.mp4", 4, 25, "needs .webm or .mov"), ("a.gif", 4, 25, "transparent"), ("a.gif", 3, 60, "at most 50")],
)
def test_a_format_refuses_what_it_cannot_hold(tmp_path, name, channel_count, fps, cause):
    with pytest.raises(FT2TFError, match=cause):
        Clip(np.zeros((1, 32, 32, channel_count), np.uint8), fps=fps).save(tmp_path / name)
    assert not list(tmp_path.iterdir())

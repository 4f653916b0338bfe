from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from ft2tf import FT2TFError
from ft2tf.cli import main
from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_lip_gap
from ft2tf.media.audio import stream_audio
from ft2tf.media.output import AI_NOTICE
from ft2tf.media.video import read_frames
from tests.measure import find_landmarks, measure_lip_gaps, track_poses_and_shapes

SILENCE = {"audio": np.zeros(800, np.float32), "sample_rate": 8000}
RATE = 48_000


def decode_frames(path):
    with av.open(path) as container:
        return list(container.decode(video=0))


def read_images(path):
    return np.array([frame.to_ndarray(format="rgb24") for frame in decode_frames(path)])


def read_samples(path):
    return np.concatenate(list(stream_audio(path)[1]))


def find_changed_frames(source, output):
    return np.flatnonzero((read_images(source) != read_images(output)).any((1, 2, 3))).tolist()


def make_tone(seconds, frequency=440, amplitude=0.1, channel_count=2):
    tone = amplitude * np.sin(2 * np.pi * frequency * np.arange(round(seconds * RATE)) / RATE)
    return np.tile(tone[:, None], channel_count).astype(np.float32)


@pytest.fixture
def dub(pipe, tmp_path):
    """Dub without loss, with silence unless other speech is given."""

    def dub_source(source, name="out.mov", **options):
        speech = {} if options.keys() & {"audio", "text", "subtitles_file"} else SILENCE
        return pipe.dub(source, path=tmp_path / name, **{"codec": "lossless"} | speech | options)

    return dub_source


def test_output_keeps_timestamps_orientation_and_tags_but_no_private_metadata(dub, write_source, speaking_images):
    def configure(stream):
        stream.set_display_rotation(90)
        stream.cctx.colorspace, stream.cctx.color_primaries, stream.cctx.color_trc = 9, 9, 18
        stream.cctx.sample_aspect_ratio = Fraction(6, 5)

    timestamps = np.cumsum([0, *[1001, 500, 2002] * 5]).tolist()
    images = [cv2.resize(np.rot90(image, -1), (234, 240)) for image in speaking_images[:16]]
    audio = make_tone(0.6, channel_count=6)
    source = write_source(images, timestamps=timestamps, audio=audio, pix_fmt="yuv420p10le", configure=configure)
    result = dub(source, "out.mp4", codec=None)
    with av.open(result.path) as container:
        video, audio = container.streams.video[0], container.streams.audio[0].cctx
        frames = list(container.decode(video))
        assert video.sample_aspect_ratio == Fraction(6, 5) and (audio.sample_rate, audio.channels) == (RATE, 6)
        assert container.metadata["comment"] == AI_NOTICE
    assert [frame.pts for frame in frames] == timestamps and result.frame_count == 16
    first = frames[0]
    assert (first.width, first.height, first.rotation, first.format.name) == (234, 240, 90, "yuv420p10le")
    assert (first.colorspace, first.color_primaries, first.color_trc) == (9, 9, 18)
    assert b"48.8577" not in result.path.read_bytes() and b"Private" not in result.path.read_bytes()
    assert measure_lip_gaps(read_frames(result.path)).max() < 0.03 < measure_lip_gaps(read_frames(source)).max() / 2


def test_silence_stills_the_lips_and_jaw_and_changes_only_the_lower_face(dub, write_source, speaking_images):
    source = write_source([np.pad(image, ((0, 60), (40, 40), (0, 0)), "edge") for image in speaking_images])
    before, after = read_images(source), read_images(dub(source).path)
    old, new = (track_poses_and_shapes(images)[1] for images in (before, after))
    assert measure_lip_gap(new).max() < 0.025 and measure_lip_gap(old).max() > 0.08
    assert new[:, mesh.CHIN, 1].mean(1).std() < 0.4 * old[:, mesh.CHIN, 1].mean(1).std()
    rows, columns = np.nonzero((before != after).any((0, 3)))
    landmarks = find_landmarks(before[0])
    eye_span = np.ptp(landmarks[mesh.EYE_CORNERS, 0])
    assert landmarks[mesh.LOWER_LIDS, 1].max() < rows.min() < rows.max() < landmarks[:, 1].max() + 0.5 * eye_span
    assert np.ptp(columns) < 2.2 * eye_span


def test_span_leaves_other_frames_and_samples_exact_and_matches_their_loudness(dub, write_source, speaking_images):
    source = write_source(speaking_images, audio=make_tone(2, 443))
    speech = make_tone(0.8, 505, amplitude=0.7, channel_count=1)[::3] * np.float32(0.9)
    output = dub(source, audio=np.roll(speech, 8), sample_rate=RATE // 3, start=0.6, end=1.4).path
    assert find_changed_frames(source, output) == list(range(15, 35))
    old, new, span = read_samples(source), read_samples(output), np.s_[round(0.6 * RATE) : round(1.4 * RATE)]
    assert np.array_equal(np.delete(old, span, 0), np.delete(new, span, 0))
    assert new[span].std() == pytest.approx(old.std(), rel=0.1)
    assert np.abs(np.fft.rfft(new[span, 0])).argmax() / 0.8 == pytest.approx(505, abs=2)
    assert np.abs(np.diff(new, axis=0)).max() < 1.7 * np.abs(np.diff(old, axis=0)).max()  # no click at a join
    changes = np.abs(read_images(source).astype(int) - read_images(output)).mean((1, 2, 3))
    assert max(changes[15], changes[34]) < 0.3 * changes[18:32].mean()


@pytest.mark.parametrize("rate", [Fraction(15), Fraction(60_000, 1001)], ids=str)
def test_lips_follow_the_speech_at_each_frames_own_time(pipe, face, dub, write_source, speaking_images, rate):
    speech = pipe("Papa, a map.", face=face, gestures=False, emotion="neutral")
    times = (np.arange(round((speech.duration + 0.4) * rate)) + min(rate / 25, 1) / 2) / float(rate)
    source = write_source([speaking_images[index % 50] for index in range(len(times))], rate=rate)
    gaps = measure_lip_gaps(read_images(dub(source, audio=speech.audio, sample_rate=speech.sample_rate).path))
    expected = measure_lip_gaps(speech.frames)
    knots = (np.arange(len(expected)) + 0.5) / 25
    scores = [
        np.corrcoef(gaps, np.interp(times.astype(float) + lag, knots, expected))[0, 1] for lag in (-0.08, 0, 0.08)
    ]
    assert scores[1] > 0.7 and np.argmax(scores) == 1 and gaps[times > speech.duration].max() < 0.03


def test_other_person_and_empty_frames_pass_through_and_tracking_recovers(dub, write_source, speaking_images):
    gain = np.interp(np.arange(280), [70, 100, 135, 155], [1.6, 1, 1, 0.3])[:, None, None]
    strangers, empty = (speaking_images[:8] * gain).clip(0, 255).astype(np.uint8), np.zeros_like(speaking_images[:8])
    shots = [(speaking_images[:8], 0), (strangers, 0), (empty, 0), (speaking_images[8:16], 1)]
    images = [np.pad(image, ((0, 0), (240 * side, 240 - 240 * side), (0, 0))) for shot, side in shots for image in shot]
    source = write_source(
        [
            np.vstack([image, np.full((120, 480, 3), 255 * (8 <= index < 16), np.uint8)])
            for index, image in enumerate(images)
        ]
    )
    result = dub(source)
    assert find_changed_frames(source, result.path) == [*range(8), *range(24, 32)]
    assert result.undubbed_spans == [(0.32, 0.96)] and "0.32-0.96 s" in result.describe_notes()[0]
    # The person is selected in the span, and not in the footage before it.
    assert find_changed_frames(source, dub(source, start=0.32).path) == list(range(8, 16))


def test_profile_passes_through(dub, write_source, speaking_images, monkeypatch):
    yaws = iter([0.0, 0.7, 1.0, 1.0, 0.0])
    monkeypatch.setattr("ft2tf.dubbing.frames.measure_head_angles", lambda _: (0, next(yaws), 0))
    source = write_source(speaking_images[4:9])
    assert find_changed_frames(source, dub(source).path) == [0, 1, 4]


def test_face_index_selects_one_of_two_people(dub, write_source, speaking_images):
    source = write_source([np.hstack([image, image]) for image in speaking_images[:8]])
    is_changed = (read_images(source) != read_images(dub(source, face_index=1).path)).any((0, 1, 3))
    assert is_changed[240:].any() and not is_changed[:240].any()


def test_silent_segment_uses_the_mouths_of_an_earlier_one(dub, write_source, speaking_images, monkeypatch):
    monkeypatch.setattr("ft2tf.dubbing.segments.SEGMENT_FRAMES", 25)
    gaps, images = measure_lip_gaps(speaking_images), speaking_images[:25].copy()
    interior = mesh.UPPER_EDGE + mesh.LOWER_EDGE[::-1]
    for image in (image for image, gap in zip(images, gaps, strict=False) if gap > 0.04):
        cv2.fillPoly(image, [find_landmarks(image)[interior, :2].round().astype(np.int32)], (20, 90, 20))
    source = write_source([*images, *[speaking_images[gaps.argmin()]] * 25])
    pixels = read_images(dub(source, text="Ah, far.", start=1.1).path)[25:, 150:220, 80:160].astype(int)
    assert (pixels[..., 1] > pixels[..., 0] + 30).sum((1, 2)).max() > 50


def test_odd_size_and_transparency_are_kept(dub, write_source, speaking_images):
    images = [
        np.dstack([image, np.tile(np.arange(240, dtype=np.uint8), (280, 1))])[:279, :239]
        for image in speaking_images[:3]
    ]
    source = write_source(images, codec="png", pix_fmt="rgba")
    with pytest.raises(FT2TFError, match="transparency"):
        dub(source, "out.mp4", codec=None)
    output = decode_frames(dub(source, codec=None).path)[0].to_ndarray(format="rgba")
    assert output.shape == images[0].shape and np.abs(output[:100] - images[0][:100].astype(int)).mean() < 2


def test_label_is_on_frames_outside_the_span_too(dub, write_source, speaking_images):
    source = write_source(speaking_images[:6])
    assert find_changed_frames(source, dub(source, end=0.1, label="AI-generated").path) == list(range(6))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"audio": make_tone(1.5), "sample_rate": RATE}, r"lasts 1\.50 s, but the video lasts 0\.40 s"),
        ({"audio": make_tone(0.25), "sample_rate": RATE, "end": 0.2}, r"lasts 0\.25 s, but the span lasts 0\.20 s"),
        ({"text": "This is much too long."}, r"takes 1\.\d\d s to say.* 0\.40 s"),
        ({"text": "Hi.", "audio": "a.wav"}, "exactly one"),
        ({"text": "..."}, "no words"),
        ({"start": 0.5}, r"`start`.* 0\.40 s"),
        ({"start": float("nan")}, "`start`"),
        ({"end": 2}, r"`end`.* 0\.40 s"),
        ({"start": 0.3, "end": 0.2}, "after `start`"),
        ({"face_index": 1}, "out of range"),
        ({"codec": "vp9"}, r"needs a \.webm"),
        ({"name": "source.mov"}, "also an input"),
    ],
)
def test_bad_input_is_named_and_leaves_no_file(dub, write_source, speaking_images, tmp_path, options, message):
    source = write_source(speaking_images[:10])
    with pytest.raises(FT2TFError, match=message):
        dub(source, **options)
    assert list(tmp_path.iterdir()) == [source]


def test_photo_and_video_without_a_face_are_refused(dub, write_source, portrait):
    with pytest.raises(FT2TFError, match="it is a photo"):
        dub(portrait)
    with pytest.raises(FT2TFError, match=r"No face found in .*source\.mov"):
        dub(write_source(np.zeros((5, 64, 64, 3), np.uint8)))


def test_error_in_the_progress_callback_cancels_the_dub(dub, write_source, speaking_images, tmp_path):
    source, fractions = write_source(speaking_images[:10]), []

    def cancel_halfway(fraction):
        fractions.append(fraction)
        if fraction >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dub(source, progress=cancel_halfway)
    assert fractions == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5]) and list(tmp_path.iterdir()) == [source]


def test_command_speaks_each_cue_in_its_time(write_source, speaking_images, tmp_path, capsys):
    source, subtitles, output = (
        write_source(speaking_images, audio=make_tone(2)),
        tmp_path / "a.srt",
        tmp_path / "a.webm",
    )
    subtitles.write_text("1\n00:00:00,200 --> 00:00:00,900\nFar.\n\n2\n00:00:01,200 --> 00:00:02,000\n<i>Papa.</i>\n")
    assert main(["dub", str(source), "--subtitles-file", str(subtitles), "--end", "0:02", "-o", str(output)]) == 0
    assert "(2.0 s)" in capsys.readouterr().out
    levels = np.abs(read_samples(output)[: 2 * RATE - 480, 0])
    is_audible = [part.max() > 0.01 for part in np.split(levels, (np.array([0.18, 0.92, 1.18]) * RATE).astype(int))]
    assert is_audible == [False, True, False, True]
    gaps = measure_lip_gaps(read_images(output))
    assert min(gaps[5:23].max(), gaps[30:].max()) > 0.06 and gaps[26] < 0.03


def test_command_reads_the_text_from_a_file(write_source, speaking_images, tmp_path):
    source, script = write_source(speaking_images), tmp_path / "script.txt"
    script.write_text("Far away.\r\n", encoding="utf-8-sig")
    assert main(["dub", str(source), "--text-file", str(script), "-o", str(tmp_path / "file.mp4")]) == 0
    assert main(["dub", str(source), "--text", "Far away.", "-o", str(tmp_path / "text.mp4")]) == 0
    assert np.array_equal(read_samples(tmp_path / "file.mp4"), read_samples(tmp_path / "text.mp4"))

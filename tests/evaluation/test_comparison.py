import numpy as np
import pytest

from ft2tf import FT2TFPipeline
from ft2tf.cli import main
from ft2tf.errors import FT2TFError
from ft2tf.evaluation import recording
from ft2tf.evaluation.comparison import compare
from ft2tf.evaluation.figures import draw_gaps, draw_strip
from ft2tf.hub import DownloadOptions
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip
from ft2tf.media.video import read_frames
from ft2tf.text.timeline import Word
from ft2tf.units import FPS


@pytest.fixture(scope="module")
def frames(short_clips):
    """The first clip at half its size."""
    return np.stack(list(read_frames(short_clips[0][0])))[:, ::2, ::2]


def split_halves(result):
    return np.split(Clip.join(result.clips()).frames, 2, axis=2)


def test_command_writes_both_faces_in_sync_with_the_audio(short_clips, frames, tmp_path, capsys):
    (path, text), output = short_clips[0], tmp_path / "both.mp4"
    assert main(["compare", str(path), "--text", text, "-o", str(output), "--figures", str(tmp_path / "figures")]) == 0
    line = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("Lip-gap correlation"))
    generated, frozen = map(float, line.split()[-2:])
    assert generated > 0.8
    assert frozen == 0
    written = np.stack(list(read_frames(output)))
    assert written.shape == (len(frames), 600, 1024, 3)
    assert np.abs(written[:, ::2, :512:2].astype(np.int16) - frames).mean() < 4
    assert np.corrcoef(read_audio(output)[:16_000], read_audio(path)[:16_000])[0, 1] > 0.95
    assert len(list((tmp_path / "figures").glob("*.png"))) == 3


def test_later_frames_cannot_change_the_generated_half(each_preset_pipe, short_clips, frames, monkeypatch):
    reference_count = 15 if each_preset_pipe.model.config.preset == "paper" else 1
    outputs = []
    for clip in (frames, np.concatenate([frames[:reference_count], frames[reference_count:][::-1]])):
        monkeypatch.setattr(recording, "read_frames", lambda _, clip=clip: iter(clip))
        outputs.append(split_halves(compare(each_preset_pipe, *short_clips[0])))
    assert not np.array_equal(outputs[0][0], outputs[1][0])
    assert np.array_equal(outputs[0][1], outputs[1][1])


def test_missing_words_are_transcribed_and_timing_can_come_from_text(pipe, short_clips, frames, monkeypatch):
    path, text = short_clips[0]
    monkeypatch.setattr("ft2tf.speech.transcription.Transcriber.transcribe", lambda *_: (text, "en-us"))
    monkeypatch.setattr(recording, "read_frames", lambda _: iter(frames))
    steps = []
    result = compare(pipe, path, " ", use_timing=False, progress=steps.append)
    assert result.text == text
    assert result.metrics[0]["Timing"] == "text alone"
    assert "Generating" in steps


def test_silent_clip_reports_its_fade_in_and_lost_frames(pipe, frames, tmp_path):
    damaged = frames.copy()
    damaged[[0, 20]] = 0
    damaged[1:3] //= 2
    result = compare(pipe, Clip(damaged).save(tmp_path / "silent.mp4"), "Father bought a map.")
    notes = " ".join(result.notes)
    assert all(part in notes for part in ("text alone", "no audio", "first 3 frames", "lost in 1 "))
    real, generated = split_halves(result)
    assert len(real) == len(frames) - 3
    assert generated.mean() == pytest.approx(frames.mean(), rel=0.05)


@pytest.mark.parametrize(
    ("seconds", "text", "cause"),
    [
        (31, "Hello.", "longer than 30"),
        (1, None, "no audio"),
        (1, "Hi.", "No face"),
        (1, "a " * 2000, "limit is 2,000"),
    ],
    ids=["long", "no words", "no face", "long text"],
)
def test_unusable_clips_are_rejected(pipe, tmp_path, seconds, text, cause):
    path = Clip(np.zeros((seconds * FPS, 32, 32, 3), np.uint8)).save(tmp_path / "blank.mp4")
    with pytest.raises(FT2TFError, match=cause):
        compare(pipe, path, text)


def test_photos_and_wrong_words_are_rejected(pipe, portrait, short_clips):
    with pytest.raises(FT2TFError, match="it is a photo"):
        compare(pipe, portrait, "Hello.")
    with pytest.raises(FT2TFError, match="do not match"):
        compare(pipe, short_clips[0][0], "Seventy tricky kittens sneezed quickly.")


def test_download_options_reach_the_face_models(pipe, frames, tmp_path):
    offline_pipe = FT2TFPipeline(pipe.model, DownloadOptions(tmp_path, local_files_only=True))
    with pytest.raises(FT2TFError, match=r"face models.*local_files_only"):
        compare(offline_pipe, Clip(frames[:2]).save(tmp_path / "silent.mp4"), "Hello.")


def test_words_are_not_parsed_as_mathtext():
    words, indices = [Word(r"$\frac{$", 0, 8)], np.arange(200)
    gaps = np.sin(indices)
    assert draw_gaps(gaps, gaps, indices, words).dtype == np.uint8
    assert draw_strip({"Real": np.zeros((2, 96, 96, 3), np.uint8)}, indices[:2], gaps[:2], words).dtype == np.uint8

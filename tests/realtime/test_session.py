import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.inputs import make_portrait
from ft2tf import FT2TFError
from ft2tf.media.clip import Clip
from ft2tf.media.pcm import convert_to_int16
from ft2tf.media.writer import write_video
from ft2tf.realtime import planner
from ft2tf.realtime.speech_queue import MAX_QUEUED_CHARACTERS, MAX_QUEUED_SECONDS, BufferFullError
from tests.live_media import FRAME_SAMPLES, RATE, SIZE, load_small_face, synthesize_pcm
from tests.measure import measure_lip_gaps
from tests.test_docs import find_code_blocks

TIMEOUT_SECONDS = 60


@pytest.fixture
def pcm(pipe):
    return synthesize_pcm(pipe)


@pytest.fixture
def open_session(pipe):
    """By default the face has no idle motion, so that only speech changes it."""
    sessions = []

    def open_session(**options):
        defaults = {"face": load_small_face(pipe), "gestures": False, "emotion": "neutral"}
        sessions.append(pipe.open_session(**defaults | options))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.close()


def read_frames(session, count):
    return [session.read_frame() for _ in range(count)]


def read_until(session, predicate):
    frames, deadline = [session.read_frame()], time.monotonic() + TIMEOUT_SECONDS
    while not predicate(frames[-1]):
        assert time.monotonic() < deadline
        time.sleep(0 if frames[-1].is_speaking else 0.02)
        frames.append(session.read_frame())
    return frames


def read_utterance(session):
    return read_until(session, lambda frame: frame.ends_utterance)


def join_nonzero_samples(frames):
    samples = convert_to_int16(np.concatenate([frame.audio for frame in frames]))
    return samples[samples != 0]


def measure_steps(frames):
    """Return the mean change of gray level from each frame to the next."""
    return np.abs(np.diff(np.array([frame.image for frame in frames], np.float32), axis=0)).mean((1, 2, 3))


def test_an_idle_face_moves_in_silence_with_its_lips_shut(open_session):
    frames = read_frames(open_session(gestures=True), 50)
    assert frames[0].image.shape == (SIZE, SIZE, 3) and frames[0].audio.shape == (FRAME_SAMPLES,)
    assert not any(frame.is_speaking or frame.audio.any() for frame in frames)
    assert measure_steps(frames).min() > 0
    assert measure_lip_gaps(np.array([frame.image for frame in frames[::7]])).max() < 0.02


def test_a_burst_plays_from_the_next_frame_without_a_gap_and_moves_the_lips(open_session, pcm):
    session = open_session()
    read_frames(session, 9)
    session.push_audio(pcm, sample_rate=RATE)
    session.flush()
    *speech, end = read_utterance(session)
    assert all(frame.is_speaking for frame in speech) and not end.is_speaking
    np.testing.assert_array_equal(convert_to_int16(np.concatenate([frame.audio for frame in speech]))[: len(pcm)], pcm)
    assert end.played_seconds == pytest.approx(len(pcm) / RATE)
    assert np.ptp(measure_lip_gaps(np.array([frame.image for frame in speech[:30:2]]))) > 0.04


def test_a_burst_plays_to_its_end_without_a_flush(open_session, pcm):
    session = open_session()
    session.push_audio(pcm[: 20 * FRAME_SAMPLES])
    assert [frame.is_speaking for frame in read_frames(session, 21)] == [True] * 20 + [False]


@pytest.mark.parametrize(("buffer_seconds", "delay"), [(0, 2), (0.4, 12)])
def test_audio_at_real_time_pace_has_a_fixed_delay_and_never_pauses(open_session, pcm, buffer_seconds, delay):
    session, flags = open_session(buffer_seconds=buffer_seconds), []
    for chunk in pcm[: 35 * FRAME_SAMPLES].reshape(35, -1):
        session.push_audio(chunk)
        flags.append(session.read_frame().is_speaking)
    assert flags == [False] * delay + [True] * (35 - delay)


@pytest.mark.parametrize(("chunk_length", "frames_per_chunk"), [(431, 1), (7001, 14)])
def test_slow_audio_loses_no_sample_and_makes_no_larger_step_than_speech(
    open_session, pcm, chunk_length, frames_per_chunk
):
    reference, session, frames, pcm = open_session(), open_session(), [], pcm[: 40 * FRAME_SAMPLES]
    reference.push_audio(pcm)
    for start in range(0, len(pcm), chunk_length):
        session.push_audio(pcm[start : start + chunk_length])
        frames += read_frames(session, frames_per_chunk)
    session.flush()
    frames += read_utterance(session)
    np.testing.assert_array_equal(join_nonzero_samples(frames), pcm)
    flags = np.array([frame.is_speaking for frame in frames])
    is_transition = np.convolve(flags[1:] != flags[:-1], np.ones(3))[: len(flags) - 1] > 0
    assert is_transition.sum() > 9
    assert measure_steps(frames)[is_transition].max() <= measure_steps(read_frames(reference, 40)).max()


def test_an_interrupt_at_the_widest_opening_silences_and_closes_the_mouth_gradually(open_session, pcm):
    reference, session = open_session(), open_session()
    rest = reference.read_frame()
    for each in (reference, session):
        each.push_audio(pcm)
    speech = read_frames(reference, 60)
    count = int(np.argmax([measure_steps([rest, frame])[0] for frame in speech])) + 1
    last = read_frames(session, count)[-1]
    assert session.interrupt() == pytest.approx(count / 25)
    after = read_frames(session, 60)
    assert not any(frame.is_speaking or frame.ends_utterance for frame in after)
    assert after[0].audio[0] == last.audio[-1] and not any(frame.audio.any() for frame in after[1:])
    assert measure_steps([last, *after]).max() <= measure_steps(speech).max() < measure_steps([last, rest])[0]
    assert measure_lip_gaps(after[4].image[None])[0] < 0.02
    assert session.interrupt() == 0


def test_rendering_ahead_changes_no_frame(open_session, pcm, monkeypatch):
    def run_conversation():
        session, frames = open_session(gestures=True), []
        for count in (13, 5):
            frames += read_frames(session, count)
            session.push_audio(pcm)
            frames += read_frames(session, 2 * count)
            session.interrupt()
        return np.array([frame.image for frame in frames + read_frames(session, 6)], int)

    batched = run_conversation()
    monkeypatch.setattr(planner, "MAX_BATCH_FRAMES", 1)
    monkeypatch.setattr(planner, "REFILL_FRAMES", -1)
    assert np.abs(batched - run_conversation()).mean((1, 2, 3)).max() < 0.01


def test_text_fragments_are_spoken_like_the_whole_text(open_session):
    whole, fragmented = open_session(), open_session()
    whole.push_text("Good morning.")
    for fragment in ("Go", "od morn", "", "ing."):
        fragmented.push_text(fragment)
    whole.flush()
    fragmented.flush()
    expected = join_nonzero_samples(read_utterance(whole))
    assert len(expected) > RATE / 2
    np.testing.assert_array_equal(join_nonzero_samples(read_utterance(fragmented)), expected)


def test_a_sentence_is_spoken_without_a_flush_and_an_interrupt_drops_the_rest(open_session):
    session = open_session()
    session.push_text("Hello there.")
    read_until(session, lambda frame: frame.audio.any())
    session.push_text(" This is never said. Nor is thi")
    assert session.interrupt() > 0
    session.push_text("...")
    session.flush()
    assert not any(frame.is_speaking for frame in read_utterance(session))


def test_text_and_audio_of_several_formats_play_in_order(open_session):
    session = open_session(sample_rate=16_000)
    session.push_audio(np.full((9_600, 2), 0.25), sample_rate=48_000)
    session.push_text("Hi")
    session.push_audio(np.full(1_600, -(2**14), np.int16), sample_rate=8_000)
    session.flush()
    levels = [round(float(np.median(frame.audio)), 2) for frame in read_utterance(session) if frame.is_speaking]
    assert levels[:5] == [0.25] * 5 and levels[-5:] == [-0.5] * 5 and len(levels) > 15


def test_pushes_from_another_thread_are_all_played(open_session, pcm):
    session, pcm = open_session(), pcm[:RATE]

    def push_chunks():
        for chunk in np.array_split(pcm, 70):
            session.push_audio(chunk)
            time.sleep(0.002)
        session.flush()

    with ThreadPoolExecutor() as pool:
        pushes = pool.submit(push_chunks)
        np.testing.assert_array_equal(join_nonzero_samples(read_utterance(session)), pcm)
        pushes.result()


def test_a_push_past_a_limit_is_refused_and_loses_nothing(open_session, pcm):
    session = open_session()
    session.push_audio(pcm)
    with pytest.raises(BufferFullError, match="120 seconds"):
        session.push_audio(np.zeros(MAX_QUEUED_SECONDS * RATE, np.int16))
    with pytest.raises(FT2TFError, match="at most 10,000 characters"):
        session.push_text("a" * (MAX_QUEUED_CHARACTERS + 1))
    for samples in (np.full(9, np.nan), np.zeros(9, np.int32), b"\0\0", np.zeros((2, 99))):
        with pytest.raises(FT2TFError, match="`audio`"):
            session.push_audio(samples)
    np.testing.assert_array_equal(join_nonzero_samples(read_frames(session, 3)), pcm[: 3 * FRAME_SAMPLES])


@pytest.mark.parametrize(
    "options", [{"sample_rate": 24_001}, {"sample_rate": 0}, {"emotion": "bored"}, {"background": "transparent"}]
)
def test_a_bad_option_is_named(open_session, options):
    with pytest.raises(FT2TFError, match=next(iter(options))):
        open_session(**options)


def test_size_background_and_label_apply_to_each_frame(open_session):
    session = open_session(size=(320, 180), background="#00ff00", label="AI-generated")
    for frame in read_frames(session, 5):
        assert frame.image.shape == (session.height, session.width, 3) == (180, 320, 3)
        assert frame.image[2, 2].tolist() == [0, 255, 0] and frame.image[160:, 250:, 0].max() > 200


def test_the_manuals_example_speaks(capsys, monkeypatch, tmp_path):
    make_portrait(SIZE, SIZE).save(tmp_path / "me.jpg")
    monkeypatch.chdir(tmp_path)
    exec(find_code_blocks("docs/live.md", "python")[0], {})
    assert f"({SIZE}, {SIZE}, 3) (960,) True" in capsys.readouterr().out


def test_closing_ends_the_voices_thread_and_refuses_further_calls(open_session):
    other_threads = set(threading.enumerate())
    with open_session() as session:
        session.push_text("An unfinished")
        (thread,) = set(threading.enumerate()) - other_threads
    thread.join(TIMEOUT_SECONDS)
    assert not thread.is_alive()
    with pytest.raises(FT2TFError, match="closed"):
        session.read_frame()


def test_a_clip_slows_into_each_turn_of_its_loop(open_session, pipe, tmp_path):
    image = load_small_face(pipe).get_frame(0).image
    write_video([Clip(np.stack([np.roll(image, index - 10, 1) for index in range(20)]))], tmp_path / "pan.mp4")
    frames = read_frames(open_session(face=tmp_path / "pan.mp4"), 66)
    row = 2 * SIZE // 5  # through the eyes and ears
    profiles = [frame.image[row - 20 : row].mean((0, 2)) for frame in frames]
    gradients = [np.gradient(profile)[20:-20] for profile in profiles]
    velocities = [
        -(after - before)[20:-20] @ gradient / (gradient @ gradient)
        for before, after, gradient in zip(profiles, profiles[1:], gradients, strict=False)
    ]
    assert max(velocities) > 0.8 and min(velocities) < -0.8
    assert np.abs(np.diff(velocities)).max() < 0.4  # an abrupt turn changes it by 2 pixels a frame


def test_text_that_cannot_be_spoken_is_reported(pipe, face):
    messages = queue.SimpleQueue()
    with pipe.open_session(face=face, emotion="neutral") as session:
        session.set_error_handler(messages.put)
        session.push_text("Привет.")
        session.flush()
        assert "skipped" in messages.get(timeout=60)

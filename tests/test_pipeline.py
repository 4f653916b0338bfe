import gc
import shutil
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import torch
from PIL import Image

import ft2tf
from ft2tf import FT2TFError
from ft2tf.media.audio import read_audio
from ft2tf.media.clip import Clip
from ft2tf.speech.alignment import align
from ft2tf.units import FPS, SPEECH_RATE
from tests.measure import measure_lip_gaps

TEXT = "Mama saw a calm farm. Papa bought a map."


@pytest.fixture(scope="module")
def video(pipe, face, tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "speech.mp4"
    clip = pipe(TEXT, face=face)
    clip.save(path)
    return clip, path


def test_public_names_are_fixed():
    assert [getattr(ft2tf, name).__name__ for name in ft2tf.__all__] == [
        "FT2TFConfig",
        "FT2TFError",
        "FT2TFModel",
        "FT2TFPipeline",
        "FT2TFProcessor",
    ]


def test_lips_meet_on_m_and_part_on_ah_as_heard_in_the_file(video):
    clip, path = video
    gap, phones = measure_lip_gaps(clip.frames), align(read_audio(path), TEXT).phones

    def get_gaps_during(symbols):
        return [gap[round(p.start * FPS) - 1 : round(p.end * FPS) + 1] for p in phones if p.symbol in symbols]

    assert len(get_gaps_during("mpb")) >= 8
    assert max(frames.min() for frames in get_gaps_during("mpb")) < 0.03
    assert min(frames.max() for frames in get_gaps_during("ɑæ")) > 0.07


def test_the_mouth_rests_for_half_a_second_between_sentences(video):
    clip, path = video
    audible_times = np.flatnonzero(np.abs(read_audio(path)) > 0.01) / SPEECH_RATE
    start, end = audible_times[np.diff(audible_times).argmax() :][:2]
    assert 0.4 < end - start < 0.65
    assert measure_lip_gaps(clip.frames)[round((start + 0.2) * FPS) : round((end - 0.2) * FPS) + 1].max() < 0.015


def test_the_file_plays_anywhere_at_the_photos_size(video):
    with av.open(str(video[1])) as container:
        image, audio = container.streams.video[0], container.streams.audio[0]
        assert (image.cctx.name, image.cctx.format.name, audio.cctx.name) == ("h264", "yuv420p", "aac")
        assert (image.cctx.width, image.cctx.height) == (512, 600)
        assert float(image.duration * image.time_base) == pytest.approx(audio.duration * audio.time_base, abs=0.01)


def test_lip_gap_depends_on_the_text(pipe, face):
    narrow, wide = (measure_lip_gaps(pipe(text, face=face, voice=None).frames) for text in ("Move.", "Hat."))
    assert wide.max() > narrow.max() + 0.03


def test_a_recording_drives_the_lips_like_the_voice_that_made_it(pipe, face, video):
    clip, path = video
    again = pipe(TEXT, face=face, audio=path)
    assert abs(len(again.frames) - len(clip.frames)) <= 1
    assert [caption.text for caption in again.captions] == ["Mama saw a calm farm.", "Papa bought a map."]
    count = len(clip.frames) - 1
    assert np.corrcoef(measure_lip_gaps(again.frames[:count]), measure_lip_gaps(clip.frames[:count]))[0, 1] > 0.85


def test_a_recording_of_other_words_is_refused(pipe, face, video):
    with pytest.raises(FT2TFError, match="match"):
        pipe("The quick brown fox jumps over the lazy dog today.", face=face, audio=video[1])


def test_a_clip_is_not_saved_over_what_it_was_made_from(pipe, face, video, tmp_path):
    own_path = shutil.copy(video[1], tmp_path / "own.mp4")
    for clip in (pipe("Bye.", face=own_path, voice=None), pipe(TEXT, face=face, audio=own_path)):
        with pytest.raises(FT2TFError, match="also an input"):
            clip.save(own_path)
    assert own_path.read_bytes() == video[1].read_bytes()


def test_a_language_models_raw_chunks_are_not_said(pipe, face):
    with pytest.raises(TypeError, match="must be a str, not dict"):
        pipe(iter([{"content": "Hello"}]), face=face)


def test_list_items_are_never_run_together(pipe, face):
    sentences = ["Hello there", "Goodbye"]
    for text in (sentences, dict(enumerate(sentences)).values(), np.array(sentences)):
        with pytest.raises(FT2TFError, match="'Hello there' and 'Goodbye' would run together"):
            pipe(text, face=face)
    assert pipe(("Hello ", "there", " again."), face=face, voice=None).captions[0].text == "Hello there again."


def test_seed_determines_the_video(pipe, face):
    first, again, other = (pipe("Good morning.", face=face, seed=seed) for seed in (3, np.int64(3), 4))
    assert np.array_equal(first.frames, again.frames) and np.array_equal(first.audio, again.audio)
    assert not np.array_equal(first.frames[5], other.frames[5])


def test_speed_changes_the_length(pipe, face):
    slow, fast = (pipe("We walked along the river.", face=face, voice=None, speed=speed) for speed in (0.7, 1.4))
    assert slow.duration - 0.5 == pytest.approx(2 * (fast.duration - 0.5), rel=0.1)


@pytest.mark.parametrize(
    ("language", "text"),
    [("es", "Mañana vamos a la playa."), ("de", "Am Abend baden wir."), ("fr", "Papa a mal."), ("zh", "妈妈爸爸好。")],
)
def test_other_languages_move_the_lips(pipe, face, language, text):
    gap = measure_lip_gaps(pipe(text, face=face, voice=None, language=language).frames)
    assert gap.max() > 0.07 and gap[6:-12].min() < 0.04


def test_output_does_not_depend_on_fragment_boundaries(pipe, face, video):
    clips = list(pipe.stream((TEXT[start : start + 3] for start in range(0, len(TEXT), 3)), face=face))
    assert max(clip.duration for clip in clips) < 1
    joined = Clip.join(clips)
    assert np.array_equal(joined.frames, video[0].frames) and np.array_equal(joined.audio, video[0].audio)


def test_a_clause_is_spoken_while_the_rest_is_still_being_written(pipe, face):
    first_clip_received = threading.Event()

    def generate_tokens():
        yield "Hello there. How "
        assert first_clip_received.wait(60)
        yield "are you?"
        yield None  # as chat services end

    captions = []
    for clip in pipe.stream(generate_tokens(), face=face):
        first_clip_received.set()
        captions += [caption.text for caption in clip.captions]
    assert captions == ["Hello there.", "How are you?"]


def test_closing_the_stream_stops_the_work(pipe, face):
    read_counts = []

    def generate_forever():
        while True:
            read_counts.append(1)
            yield "One more sentence. "

    stream = pipe.stream(generate_forever(), face=face)
    next(stream)
    stream.close()
    for thread in threading.enumerate():
        if thread.name == "ft2tf-prefetch":
            thread.join(60)
            assert not thread.is_alive()
    assert len(read_counts) <= 4


def test_an_error_in_the_source_of_the_text_leaves_no_file(pipe, face, tmp_path):
    def generate_then_fail():
        yield "This much is fine. And "
        raise ConnectionError("the chatbot went away")

    with pytest.raises(ConnectionError):
        pipe.write(generate_then_fail(), face=face, path=tmp_path / "out.mp4")
    assert not list(tmp_path.iterdir())


def test_threads_share_a_pipeline_and_leave_torch_as_it_was(pipe, face):
    def generate_frames(text):
        return pipe(text, face=face, voice=None).frames

    texts, before = ["One.", "Two more.", "Three again."], torch.get_num_threads()
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(generate_frames, texts))
    assert all(np.array_equal(frames, generate_frames(text)) for frames, text in zip(together, texts, strict=True))
    assert torch.get_num_threads() == before


def test_a_path_an_image_and_an_array_are_the_same_face(pipe, portrait):
    image = Image.open(portrait)
    first, *others = (pipe("Hi.", face=source, voice=None).frames for source in (portrait, image, np.array(image)))
    assert all(np.array_equal(first, other) for other in others)


def test_the_pipeline_does_not_keep_a_face_alive(pipe, portrait):
    face = weakref.ref(pipe.load_face(portrait))
    gc.collect()
    assert face() is None


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", {}, "no words"),
        (" 🙂 ... ", {}, "no words"),
        ("caf\udce9", {}, "Unicode"),
        (iter([]), {}, "no words"),
        ("word " * 50_000, {}, "limit"),
        ("Hi.", {"emotion": "smug"}, "emotion"),
        ("Hi.", {"speed": 0}, "speed"),
        ("Hi.", {"speed": float("nan")}, "speed"),
        ("Hi.", {"seed": -1}, "seed"),
        ("Hi.", {"language": "klingon"}, "klingon"),
        ("Hi.", {"voice": "nobody"}, "nobody"),
    ],
    ids=lambda value: ascii(value)[:20] if not hasattr(value, "__next__") else "iterator",
)
def test_invalid_input_is_named(pipe, face, text, options, cause):
    with pytest.raises(FT2TFError, match=cause):
        pipe(text, face=face, **options)


def test_the_face_file_is_never_overwritten(pipe, video):
    path = video[1]
    with pytest.raises(FT2TFError, match="also an input"):
        pipe.write("Hi.", face=pipe.load_face(path), path=path)

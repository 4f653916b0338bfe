"""SSML and lexicons, from the text to timed speech."""

import numpy as np
import pytest

from ft2tf.errors import FT2TFError
from ft2tf.model.presets import EMOTIONS
from ft2tf.options import GenerationOptions
from ft2tf.speech.voice import DEFAULT_VOICE
from ft2tf.units import FPS


@pytest.fixture
def synthesize(pipe):
    def synthesize_words(text, **options):
        """Return the chunks, and their written words by text, timed from the start."""
        chunks, words, start = list(pipe.processor.generate_chunks(text, GenerationOptions(**options))), {}, 0
        for chunk in chunks:
            words |= {word.text: word.shift_times(start / FPS) for word in chunk.captions[0].words}
            start += chunk.frame_count
        return chunks, words

    return synthesize_words


def measure_level(chunks, start, end):
    samples, rate = np.concatenate([chunk.samples for chunk in chunks]), chunks[0].sample_rate
    return samples[round(start * rate) : round(end * rate)].std()


@pytest.mark.parametrize("voice", [DEFAULT_VOICE, None])
def test_a_break_is_the_whole_silence_between_its_words(synthesize, voice):
    text = '<break time="1s"/>One <break time="150ms"/> two <break time="1.5s"/><break time="0.5s"/> three.'
    chunks, words = synthesize(text, ssml=True, voice=voice)
    one, two, three = words.values()
    assert [one.start, two.start - one.end, three.start - two.end] == pytest.approx([1, 0.15, 2], abs=0.025)
    if voice:
        assert (
            measure_level(chunks, two.end + 0.01, three.start - 0.01) == 0 < measure_level(chunks, two.start, two.end)
        )


@pytest.mark.parametrize("voice", [DEFAULT_VOICE, None])
def test_rate_changes_only_its_own_words(synthesize, voice):
    template = "Yesterday {} tomorrow."
    _, plain = synthesize(template.format("evaporated"), voice=voice)
    _, slow = synthesize(template.format('<prosody rate="60%">evaporated</prosody>'), ssml=True, voice=voice)
    ratios = [(slow[name].end - slow[name].start) / (word.end - word.start) for name, word in plain.items()]
    assert ratios == pytest.approx([1, 1 / 0.6, 1], rel=0.15)


def test_an_emphasized_word_is_longer_and_louder_and_gets_a_nod(synthesize):
    results = [synthesize(f"I want {word} now.", ssml=True) for word in ("more", "<emphasis>more</emphasis>")]
    (plain_chunks, plain), (chunks, emphasized) = ((chunks, words["more"]) for chunks, words in results)
    assert emphasized.end - emphasized.start > 1.1 * (plain.end - plain.start)
    level = measure_level(chunks, emphasized.start, emphasized.end)
    assert level > 1.1 * measure_level(plain_chunks, plain.start, plain.end)
    assert [accent.pitch_strength for accent in chunks[0].accents].count(1) == 1


def test_an_emotion_element_overrides_the_option(pipe, synthesize):
    chunks, _ = synthesize('Hi. <emotion name="sad">Bye.</emotion>', ssml=True, voice=None)
    ids = [pipe.processor.encode_speech([chunk], "happy")["emotion_ids"] for chunk in chunks]
    assert [EMOTIONS[int(each)] for each in ids] == ["happy", "sad"]


def test_a_voice_element_selects_that_voice(synthesize):
    (_, changed), _ = synthesize('Hi. <voice name="en_US-john-medium">Bye.</voice>', ssml=True)
    (expected,), _ = synthesize("Bye.", voice="en_US-john-medium", seed=1)
    np.testing.assert_array_equal(changed.samples, expected.samples)


def test_a_lexicon_changes_the_speech_and_not_the_captions(synthesize):
    (chunk,), words = synthesize(iter(["Use S", "QL now."]), lexicon={"SQL": "sequel"})
    (expected,), _ = synthesize("Use sequel now.")
    np.testing.assert_array_equal(chunk.samples, expected.samples)
    assert list(words) == ["Use", "SQL", "now."]


def test_written_words_span_their_spoken_words(synthesize):
    (chunk,), words = synthesize("Pay $3.50 😀 in 1999.", voice=None)
    spoken = {word.text: word for word in reversed(chunk.words)}
    assert list(words) == ["Pay", "$3.50 😀", "in", "1999."]
    assert (words["$3.50 😀"].start, words["$3.50 😀"].end) == pytest.approx(
        (spoken["three"].start, spoken["cents"].end)
    )


def test_ssml_is_refused_with_audio():
    with pytest.raises(FT2TFError, match="`ssml` cannot be used with `audio`"):
        GenerationOptions(ssml=True, audio=np.zeros(100), sample_rate=16_000)


def test_subtitles_of_streamed_audio_are_transcribed(pipe, face, synthesize, tmp_path):
    (chunk,), words = synthesize("Please move the blue box.")
    options = {"audio": iter(np.array_split(chunk.samples, 5)), "sample_rate": chunk.sample_rate, "language": "en"}
    result = pipe.write(face=face, path=tmp_path / "a.mp4", subtitles=tmp_path / "a.vtt", **options)
    assert result.frame_count == chunk.frame_count and "the blue box" in (tmp_path / "a.vtt").read_text()
    starts = [word.start for word in result.captions[0].words]
    assert starts == pytest.approx([word.start for word in words.values()], abs=0.1)

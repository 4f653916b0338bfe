import numpy as np
import pytest

from ft2tf import FT2TFError
from ft2tf.dubbing.options import DubOptions
from ft2tf.dubbing.span import Span
from ft2tf.dubbing.speech import create_speech

TEXT = "The harbor was calm that morning."


def fit_speech(pipe, start, end, **options):
    return create_speech(pipe.processor, DubOptions(**options), Span(start, end, 100))


def test_text_starts_with_its_span_and_is_sped_up_only_if_needed(pipe):
    natural = fit_speech(pipe, 3, 9, text=TEXT)
    end = 3 + 0.8 * (natural.end - 3)
    fitted = fit_speech(pipe, 3, end, text=TEXT)
    assert natural.speedup == 1 and 1.15 < fitted.speedup <= 1.5
    [(index, samples)] = fitted.read_samples()
    times = (index + np.flatnonzero(np.abs(samples) > 0.002)) / fitted.sample_rate
    assert 3 <= times[0] < 3.1 and end - 0.25 < times[-1] <= end and fitted.captions[0].start == pytest.approx(3)


def test_text_far_too_long_is_refused_without_synthesizing_all_of_it(pipe, monkeypatch):
    monkeypatch.setattr("ft2tf.dubbing.speech.MIN_ESTIMATE_SECONDS", 3)
    with pytest.raises(FT2TFError, match=r"takes about \d{4,5} s to say, but only 5\.00 s"):
        fit_speech(pipe, 0, 5, text=f"{TEXT} " * 5000)


def test_trailing_silence_of_audio_need_not_fit(pipe):
    audio = np.pad(np.full(8000, 0.1, np.float32), (0, 16_000))
    assert fit_speech(pipe, 2, 3, audio=audio, sample_rate=8000).end == 3


def test_long_break_is_not_extrapolated_to_the_rest_of_the_text(pipe):
    speech = fit_speech(pipe, 0, 40, text=f'Hello.<break time="31s"/>{TEXT} {TEXT}', ssml=True)
    assert speech.speedup == 1 and 34 < speech.end < 40

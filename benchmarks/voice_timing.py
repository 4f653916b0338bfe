"""Measures voices' phone timing against forced alignment: python benchmarks/voice_timing.py [VOICE ...]"""

import csv
import sys
from collections.abc import Iterator
from difflib import SequenceMatcher
from importlib.resources import files

import numpy as np
from scipy.signal import resample_poly

from ft2tf.speech.alignment import align
from ft2tf.speech.voice import OFFERED_VOICES, Voice
from ft2tf.text.articulation import is_vowel
from ft2tf.text.timeline import Phone
from ft2tf.units import SPEECH_RATE


def load_sentences() -> list[str]:
    """Return 50 sentences that were held out when the timing correction was fitted."""
    lines = files("ft2tf").joinpath("data/emotion_sentences.tsv").read_text("utf-8").splitlines()
    return [row["sentence"] for row in csv.DictReader(lines, delimiter="\t") if len(row["sentence"]) > 28][2::5][:50]


def pair_phones(voice: Voice) -> Iterator[tuple[Phone, Phone]]:
    """Yield each phone with the voice's timing and with the aligner's."""
    for seed, sentence in enumerate(load_sentences()):
        speech = voice.synthesize_speech(sentence, seed=seed, lead=0.2, tail=0.3)
        samples = resample_poly(speech.samples, SPEECH_RATE, voice.sample_rate).astype(np.float32)
        predicted, aligned = speech.timeline.phones, align(samples, sentence).phones
        matcher = SequenceMatcher(None, [p.symbol for p in predicted], [p.symbol for p in aligned], autojunk=False)
        for first, second, size in matcher.get_matching_blocks():
            yield from zip(predicted[first : first + size], aligned[second : second + size], strict=True)


def main() -> None:
    print("| Voice | p, b, m start | p, b, m end | Vowel start | Vowel end |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or (*OFFERED_VOICES, "en_GB-cori-high"):
        pairs = list(pair_phones(Voice(name)))
        cells = []
        for is_in_class in ("pbm".__contains__, is_vowel):
            errors = 1000 * np.array([(a.start - b.start, a.end - b.end) for a, b in pairs if is_in_class(a.symbol)])
            cells += [f"{round(column.mean()):+} / {np.abs(column).mean():.0f}" for column in errors.T]
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

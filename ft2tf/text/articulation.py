"""Articulation features of IPA phones. Unlike phone ids, they cover phones that the training data lacks."""

import unicodedata
from functools import cache

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.text.timeline import SILENCE, Timeline, find_span_indices
from ft2tf.units import FPS

# Every feature is in 0..1. Checkpoints depend on this order.
FEATURE_NAMES = (
    *("silence", "vowel", "stress", "gliding", "voiced"),
    *("openness", "height", "backness", "rounding", "spreading", "rhotic"),
    *("bilabial", "labiodental", "dental", "alveolar", "postalveolar", "palatal", "velar", "glottal"),
    *("stop", "nasal", "fricative", "sibilant", "approximant", "lateral"),
)
STEPS_PER_FRAME = 4
STRESS_LEVELS = (0.0, 1.0, 0.5)  # for no, primary and secondary stress
GLIDE_INTERVAL = (0.3, 0.9)  # the part of a diphthong or affricate in which its two halves are interpolated

# Letters: (height, backness, rounding).
VOWELS = {
    "i": (1.0, 0.0, 0.0), "y": (1.0, 0.1, 1.0), "ɨ": (1.0, 0.5, 0.0), "ʉ": (1.0, 0.5, 1.0),
    "ɯ": (1.0, 1.0, 0.0), "u": (1.0, 1.0, 1.0),
    "ɪ": (0.8, 0.2, 0.0), "ᵻ": (0.8, 0.3, 0.0), "ʏ": (0.8, 0.2, 0.8), "ᵿ": (0.8, 0.6, 0.6), "ʊ": (0.8, 0.8, 0.7),
    "e": (0.6, 0.0, 0.0), "ø": (0.6, 0.1, 0.9), "ɘ": (0.6, 0.5, 0.0), "ɵ": (0.6, 0.5, 0.8),
    "ɤ": (0.6, 0.9, 0.0), "o": (0.6, 1.0, 0.9),
    "ə": (0.5, 0.5, 0.0), "ɚ": (0.5, 0.5, 0.3), "ɝ": (0.5, 0.5, 0.3),
    "ɛ": (0.35, 0.1, 0.0), "œ": (0.35, 0.2, 0.7), "ɜ": (0.4, 0.5, 0.0), "ɞ": (0.35, 0.5, 0.7),
    "ʌ": (0.3, 0.7, 0.0), "ɔ": (0.35, 1.0, 0.7),
    "æ": (0.1, 0.1, 0.0), "ɐ": (0.25, 0.5, 0.0),
    "a": (0.0, 0.4, 0.0), "ɶ": (0.0, 0.2, 0.5), "ɑ": (0.0, 0.9, 0.0), "ɒ": (0.1, 1.0, 0.4),
}  # fmt: skip

# A consonant has each feature that lists it. Places that look the same on the lips are merged:
# retroflex with postalveolar, uvular with velar, and pharyngeal with glottal.
ARTICULATION_PLACES = {  # name: (letters, lip openness)
    "bilabial": ("pbmɓʙʘɸβ", 0.0),
    "labiodental": ("fvɱʋⱱ", 0.1),
    "dental": ("θðǀ", 0.3),
    "alveolar": ("tdnszlɫrɾɺɬɮɗǃǁʦʣ", 0.3),
    "postalveolar": ("ʃʒɹʈɖɳʂʐɻɽɭɕʑʧʤʨʥɧᶑ", 0.3),
    "palatal": ("cɟɲçʝjʎɥʄǂ", 0.35),
    "velar": ("kɡgŋxɣɰʟwʍɠqɢɴχʁʀʛ", 0.4),
    "glottal": ("hɦʔħʕʜʢʡ", 0.5),
}
MANNERS = {
    "stop": "pbɓʙʘⱱǀtdɾɺɗǃǁʦʣʈɖɽʧʤʨʥᶑcɟʄǂkɡgɠqɢʛʔʡ",
    "nasal": "mɱnɳɲŋɴ",
    "fricative": "ɸβfvθðszɬɮʦʣʃʒʂʐɕʑʧʤʨʥɧçʝxɣχʁʍhɦħʕʜʢ",
    "sibilant": "szʦʣʃʒʂʐɕʑʧʤʨʥ",
    "approximant": "ʋlɫrɹɻɭjʎɥɰʟwʀ",
    "lateral": "lɫɺɬɮǁɭʎʟ",
    "rhotic": "ɹɻɚɝ",
    "voiced": "bmɓʙβvɱʋⱱðdnzlɫrɾɺɮɗʣʒɹɖɳʐɻɽɭʑʤʥᶑɟɲʝjʎɥʄɡgŋɣɰʟwɠɢɴʁʀʛɦʕʢ",
}
ROUNDED_CONSONANTS = {"wʍɥ": 1.0, "ʃʒʧʤɧ": 0.5, "ɹɻʂʐ": 0.4}
NARROW_CONSONANTS = {"ɸβ": 0.05, "wʍɥ": 0.15, "szʦʣ": 0.2}  # overrides the lip openness of their place
CONSONANTS = frozenset("".join(letters for letters, _ in ARTICULATION_PLACES.values()))
LABIALIZED = "ʷ"


def is_modifier(character: str) -> bool:
    """Whether this is a length mark, tone mark, superscript or diacritic, which modifies the preceding phone."""
    return unicodedata.category(character) in ("Lm", "Mn", "Sk")


def is_vowel(symbol: str) -> bool:
    return bool(_get_endpoints(symbol)[0, FEATURE_NAMES.index("vowel")])


def get_phone_features(symbol: str, stress: int = 0) -> np.ndarray:
    """float32 (F,) in 0..1, in the order of FEATURE_NAMES. A diphthong or affricate is the mean of its two parts."""
    return _get_stressed_endpoints(symbol, stress).mean(axis=0)


def compute_frame_features(timeline: Timeline, start: int, count: int) -> np.ndarray:
    """float32 (count, STEPS_PER_FRAME, F) in 0..1: samples centered on each frame; silence outside the timeline."""
    steps = np.arange(count * STEPS_PER_FRAME) - (STEPS_PER_FRAME - 1) / 2
    times = (start + steps / STEPS_PER_FRAME) / FPS
    indices = find_span_indices(timeline.phones, times)
    features = np.tile(get_phone_features(SILENCE), (len(times), 1))
    in_timeline = indices >= 0
    if in_timeline.any():
        phone_indices, inverse = np.unique(indices[in_timeline], return_inverse=True)
        phones = [timeline.phones[index] for index in phone_indices]
        parts = np.stack([_get_stressed_endpoints(phone.symbol, phone.stress) for phone in phones])[inverse]
        starts, ends = np.array([(phone.start, phone.end) for phone in phones])[inverse].T
        glide = np.interp((times[in_timeline] - starts) / (ends - starts), GLIDE_INTERVAL, (0.0, 1.0))
        features[in_timeline] = parts[:, 0] + glide[:, None] * (parts[:, 1] - parts[:, 0])
    return features.reshape(count, STEPS_PER_FRAME, len(FEATURE_NAMES))


@cache
def _get_stressed_endpoints(symbol: str, stress: int) -> np.ndarray:
    parts = _get_endpoints(symbol).copy()
    parts[:, FEATURE_NAMES.index("stress")] = STRESS_LEVELS[stress]
    return parts


@cache
def _get_endpoints(symbol: str) -> np.ndarray:
    """float32 (2, F): the features at the start and at the end of a phone."""
    decomposed = unicodedata.normalize("NFD", symbol).replace("c\u0327", "ç")
    letters = [_get_letter_features(letter) for letter in decomposed if not is_modifier(letter)]
    if not letters:
        raise FT2TFError(f"{symbol!r} is not an IPA phone.")
    shared = {"gliding": float(len(letters) > 1)} | ({"rounding": 1.0} if LABIALIZED in symbol else {})
    ends = (letters[0] | shared, letters[-1] | shared)
    return np.array([[end.get(name, 0.0) for name in FEATURE_NAMES] for end in ends], np.float32)


def _get_letter_features(letter: str) -> dict[str, float]:
    if letter == SILENCE:
        return {"silence": 1.0}
    manners = {name: 1.0 for name, letters in MANNERS.items() if letter in letters}
    if letter in VOWELS:
        return manners | _get_vowel_features(*VOWELS[letter])
    if letter in CONSONANTS:
        return manners | _get_consonant_features(letter)
    raise FT2TFError(f"The phone {letter!r} has no known articulation. Check the language, or reword the text.")


def _get_vowel_features(height: float, backness: float, rounding: float) -> dict[str, float]:
    return {
        "vowel": 1.0,
        "voiced": 1.0,
        "height": height,
        "backness": backness,
        "rounding": rounding,
        "spreading": (1 - backness) * (1 - rounding),
        "openness": (1 - 0.6 * height) * (1 - 0.45 * rounding),  # the jaw drops for low vowels; rounding narrows
    }


def _get_consonant_features(letter: str) -> dict[str, float]:
    place, openness = next(
        (name, openness) for name, (letters, openness) in ARTICULATION_PLACES.items() if letter in letters
    )
    return {
        place: 1.0,
        "openness": next((value for letters, value in NARROW_CONSONANTS.items() if letter in letters), openness),
        "rounding": next((value for letters, value in ROUNDED_CONSONANTS.items() if letter in letters), 0.0),
    }

"""The most likely timing of known words, from phone probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ft2tf.text.articulation import STEPS_PER_FRAME, get_phone_features
from ft2tf.text.timeline import SILENCE, Phone, Timeline, Word
from ft2tf.units import FPS

STEP_RATE = FPS * STEPS_PER_FRAME
MIN_PHONE_STEPS = 3
BAND_STATES, BAND_STEPS = 900, 100  # states searched around the best one, and steps between moves of that band
# Costs are negative log probabilities.
FEATURE_COST = 2.0  # for each unit of L1 distance between the articulation features of a phone and of a class
MAX_STEP_COST = 8.0
PAUSE_COST = 4.0  # for starting a pause
UNKNOWN_SPEECH_COST = 3.0  # for each step of speech in a pause


class PronouncedWord(NamedTuple):
    text: str
    phones: Sequence[tuple[str, int]]  # IPA symbol and stress


@dataclass(frozen=True)
class AlignmentPath:
    timeline: Timeline
    word_indices: np.ndarray  # int (steps,): the word at each step; -1 in pauses
    costs: np.ndarray  # float32 (steps,): relative to the phone that fits the step best

    @property
    def mean_cost(self) -> float:
        """The total cost for each step of speech."""
        return float(self.costs.sum() / max((self.word_indices >= 0).sum(), 1))


def find_nearest_classes(features: np.ndarray, class_features: np.ndarray) -> np.ndarray:
    return _measure_distances(features, class_features).argmin(-1)


def find_alignment_path(
    probabilities: np.ndarray, class_features: np.ndarray, words: Sequence[PronouncedWord]
) -> AlignmentPath | None:
    """Align `words` with (T, S, K) probabilities of the phone classes that have (K, F) articulation features.

    A pause may occur between any two words.
    Returns None if the words do not fit into the steps.
    """
    phones, owners = [(SILENCE, 0)], [-1]  # each word is followed by a pause
    for index, word in enumerate(words):
        phones += [*word.phones, (SILENCE, 0)]
        owners += [index] * len(word.phones) + [-1]
    symbols = sorted({symbol for symbol, _ in phones})
    step_costs = _compute_step_costs(probabilities.reshape(-1, len(class_features)), class_features, symbols)
    state_phones = np.repeat(np.arange(len(phones)), np.where(np.array(owners) < 0, 1, MIN_PHONE_STEPS))
    columns = np.searchsorted(symbols, [symbol for symbol, _ in phones])[state_phones]
    state_words = np.array(owners)[state_phones]
    states = _search(step_costs, columns, np.flatnonzero(state_words < 0))
    if states is None:
        return None

    visited, first_steps = np.unique(state_phones[states], return_index=True)
    edges = ((np.append(first_steps, len(states)) - STEPS_PER_FRAME / 2) / STEP_RATE).tolist()
    timed = []
    spans: dict[int, Word] = {}
    for index, start, end in zip(visited, edges, edges[1:], strict=False):
        if (owner := owners[index]) >= 0:
            timed.append(Phone(phones[index][0], start, end, phones[index][1]))
            spans[owner] = Word(words[owner].text, spans[owner].start if owner in spans else start, end)
    timeline = Timeline.from_spans(timed, spans.values(), len(states) / STEP_RATE)
    return AlignmentPath(timeline, state_words[states], step_costs[np.arange(len(states)), columns[states]])


def _measure_distances(features: np.ndarray, class_features: np.ndarray) -> np.ndarray:
    return np.abs(features[..., None, :] - class_features).sum(-1)


def _compute_step_costs(probabilities: np.ndarray, class_features: np.ndarray, symbols: Sequence[str]) -> np.ndarray:
    """(steps, symbols). Similar classes count towards a phone, which covers accents and phones that have no class."""
    features = np.vstack([*map(get_phone_features, symbols), class_features])
    distances = _measure_distances(features, class_features)
    scores = probabilities @ np.exp(-FEATURE_COST * (distances - distances.min(1, keepdims=True))).T
    costs = -np.log(scores[:, : len(symbols)] / scores.max(1, keepdims=True) + np.exp(-MAX_STEP_COST))
    pause_costs = costs[:, symbols.index(SILENCE)]
    pause_costs.clip(max=UNKNOWN_SPEECH_COST, out=pause_costs)
    return costs


def _search(step_costs: np.ndarray, columns: np.ndarray, pauses: np.ndarray) -> np.ndarray | None:
    """Return the state at each step of the cheapest left-to-right path. Time and memory are linear in the steps."""
    count = len(columns)
    # The predecessors of each state: itself, the previous state, and one that jumps over a pause.
    sources = np.arange(count) - np.array([[0], [1], [2]])
    sources[sources < 0] = count  # an extra, unreachable state
    transition_costs = np.zeros((3, count))
    transition_costs[1, pauses[:-1]] = PAUSE_COST
    transition_costs[2] = np.inf
    transition_costs[2, pauses[:-1] + 1] = 0

    totals = np.full(count + 1, np.inf)
    totals[0], first, history = 0, 0, []
    for start in range(0, len(step_costs), BAND_STEPS):
        previous_first, first = first, max(first, min(int(totals.argmin()) - BAND_STATES // 2, count - BAND_STATES))
        totals[previous_first:first] = np.inf
        band = slice(first, min(first + BAND_STATES, count))
        for costs in step_costs[start : start + BAND_STEPS, columns[band]]:
            candidates = totals[sources[:, band]] + transition_costs[:, band]
            history.append((first, candidates.argmin(0).astype(np.int8)))
            totals[band] = candidates.min(0) + costs

    state = count - 1 if totals[count - 1] <= totals[count - 2] else count - 2
    if np.isinf(totals[state]):
        return None
    states = []
    for first, choices in reversed(history):
        states.append(state)
        state = sources[choices[state - first], state]
    return np.array(states[::-1])

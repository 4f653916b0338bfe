"""Edit-distance alignment of two pronunciations of the same words."""

from collections.abc import Sequence

import numpy as np

from ft2tf.text.articulation import is_vowel

# Accents substitute vowels often, so "pɑpə" must align with "pəpɑ" in order, and not on their common "pɑ".
GAP_COST, VOWEL_COST, CONSONANT_COST, CROSS_CLASS_COST = 4, 2, 4, 7


def match_phones(phones: Sequence[str], reference: Sequence[str]) -> list[int]:
    """Return the index in `reference`, which must not be empty, of each phone's counterpart. Never decreases.

    A phone that `reference` lacks shares the counterpart of the previous phone.
    """
    if list(phones) == list(reference):
        return list(range(len(phones)))
    substitution_costs = _compute_substitution_costs(phones, reference) - 2 * GAP_COST  # relative to two gaps
    totals = np.zeros((len(phones) + 1, len(reference) + 1), int)  # the minimum cost of each pair of prefixes
    for previous_row, row, costs in zip(totals, totals[1:], substitution_costs, strict=False):
        np.minimum.accumulate(np.minimum(previous_row[1:], previous_row[:-1] + costs), out=row[1:])

    matches, column = [], len(reference)
    for row_index in range(len(phones), 0, -1):
        while column and totals[row_index, column] == totals[row_index, column - 1]:
            column -= 1
        matches.append(max(column - 1, 0))
        column -= bool(totals[row_index, column] < totals[row_index - 1, column])
    return matches[::-1]


def _compute_substitution_costs(phones: Sequence[str], reference: Sequence[str]) -> np.ndarray:
    is_phone_vowel, is_reference_vowel = (
        np.array([is_vowel(symbol) for symbol in sequence], int) for sequence in (phones, reference)
    )
    mismatch_costs = np.array([CONSONANT_COST, CROSS_CLASS_COST, VOWEL_COST])[
        np.add.outer(is_phone_vowel, is_reference_vowel)
    ]
    return mismatch_costs * (np.array(phones, str)[:, None] != np.array(reference, str))

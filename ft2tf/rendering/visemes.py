"""What the mesh does not track of a photo's speech: pursed lips, the lip on the teeth, and the tongue.

The tracked lips have nearly the same outline for these sounds as for others, so their look is defined here.
"""

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.model.mouth import STATE_UNITS
from ft2tf.rendering.expression import build_offsets
from ft2tf.rendering.grid import smoothstep
from ft2tf.text.articulation import FEATURE_NAMES

# The share of the middle's lip gap at each point of the inner contours. Pursed lips meet at the sides.
PURSED_PROFILE = np.array([0, 0.05, 0.35, 0.95, 1.1, 0.95, 0.35, 0.05, 0])
OPEN_PROFILE = np.array([0.25, 0.55, 0.8, 0.95, 1, 0.95, 0.8, 0.55, 0.25])
# They roll outwards. The small opening already looks narrow, so the corners give back some of their narrowing.
PURSED_LIPS = build_offsets((-0.012, 0), (-0.016, 0, 0, 0.014), {})
BITTEN_LIP = build_offsets((0, 0), (0, 0, 0, -0.022), {mesh.BELOW_LIP[1]: (0, -0.008)})  # it rolls inwards
MIN_PURSED_GAP, MIN_LABIODENTAL_GAP, MIN_DENTAL_GAP = 0.022, 0.024, 0.055  # eye spans
PURSED_NARROWING = 0.07  # eye spans
PURSED_SHADOW = 0.8  # of the light, which protruding lips block
PURSED_TINT = np.array([-0.1, 0.03, 0.03])  # the remaining light has bounced off the lips
# In STATE_UNITS. The tongue covers the lower teeth for "th", and rises behind the upper teeth for "l".
DENTAL_STATE = {"lower_drop": 4, "tongue_drop": -6, "cavity_level": 3}
LATERAL_STATE = {"lower_drop": 1.2, "tongue_drop": -4, "cavity_level": 1}

_UPPER, _LOWER = mesh.get_moving_indices(mesh.UPPER_INNER), mesh.get_moving_indices(mesh.LOWER_INNER)
_CORNERS = mesh.get_moving_indices(mesh.OUTER_CORNERS)
_UPPER_OUTER, _LOWER_OUTER = mesh.get_moving_indices(mesh.UPPER_OUTER), mesh.get_moving_indices(mesh.LOWER_OUTER)


def shape_visemes(speech: np.ndarray, articulation: np.ndarray) -> np.ndarray:
    """Return offsets (T, M, 3) that refine `speech`, given its features (T, F)."""
    rounded, bilabial, labiodental, dental = _get_weights(articulation, "rounding", "bilabial", "labiodental", "dental")
    # The predicted narrowing anticipates a rounded sound, and is smooth where the features jump.
    narrowing = speech[:, _CORNERS[0], 0] - speech[:, _CORNERS[1], 0]
    rounded *= 1 - bilabial
    pursing = smoothstep(narrowing / PURSED_NARROWING + 0.55 * rounded) * (1 - labiodental) * (1 - dental)
    offsets = speech + pursing[:, None, None] * PURSED_LIPS + labiodental[:, None, None] * BITTEN_LIP
    gaps = speech[:, _LOWER, 1] - speech[:, _UPPER, 1]
    middle = gaps[:, 4:5]
    change = pursing[:, None] * (np.maximum(middle, MIN_PURSED_GAP * rounded[:, None]) * PURSED_PROFILE - gaps)
    lift = labiodental[:, None] * (MIN_LABIODENTAL_GAP - middle).clip(0) * OPEN_PROFILE
    drop = dental[:, None] * (MIN_DENTAL_GAP - middle).clip(0) * OPEN_PROFILE
    offsets[:, _UPPER, 1] -= 0.4 * change + lift
    offsets[:, _UPPER_OUTER, 1] -= 0.7 * lift
    offsets[:, _LOWER, 1] += 0.6 * change + drop
    offsets[:, _LOWER_OUTER, 1] += drop
    return offsets.astype(np.float32)


def compute_state_changes(articulation: np.ndarray) -> np.ndarray:
    """Features (T, F) to changes (T, len(STATE_UNITS)) of the mouth decoder's state."""
    changes = [[state.get(name, 0) for name in STATE_UNITS] for state in (DENTAL_STATE, LATERAL_STATE)]
    return np.stack(_get_weights(articulation, "dental", "lateral"), -1) @ changes


def shade_pursed_mouths(light: np.ndarray, outlines: np.ndarray) -> np.ndarray:
    """Dim the image's `light` (7,) by what each inner lip outline (T, 2, 11, 2) blocks. Returns (T, 7)."""
    gaps = (outlines[:, 1, :, 1] - outlines[:, 0, :, 1]).clip(0) + 0.002
    side_share = (gaps[:, 3] + gaps[:, 7]) / (2 * gaps[:, 5])
    black, white, colorfulness = np.split(light, [3, 6])
    shadow = smoothstep((0.72 - side_share) / 0.35)[:, None] * (PURSED_SHADOW + colorfulness * PURSED_TINT)
    lights = np.tile(light, (len(outlines), 1))
    lights[:, 3:6] += shadow * (black - white)
    return lights


def _get_weights(articulation: np.ndarray, *names: str) -> list[np.ndarray]:
    """An audio encoder's features are probabilities, so small values have no effect."""
    return [smoothstep((articulation[:, FEATURE_NAMES.index(name)] - 0.2) / 0.6) for name in names]

"""Names for points of MediaPipe's 478-point mesh. Left and right are the image's, and contours run left to right."""

import numpy as np

EYE_CORNERS = [33, 263]  # the outer ones; their distance, the eye span, is the unit of all face geometry
LEFT_SIDE = [33, 133, 127, 234, 21]
RIGHT_SIDE = [263, 362, 356, 454, 251]
FOREHEAD = [10, 151, 108, 337]
NOSE_BASE = [98, 2, 327]
NOSE_BRIDGE = [168, 6, 197, 195, 5, 4]
SKULL = [*LEFT_SIDE, *RIGHT_SIDE, *FOREHEAD, *NOSE_BRIDGE, 54, 284, 67, 297, 116, 345, 122, 351]

UPPER_LIDS = [[33, 246, 161, 160, 159, 158, 157, 173, 133], [362, 398, 384, 385, 386, 387, 388, 466, 263]]
LOWER_LIDS = [[33, 7, 163, 144, 145, 153, 154, 155, 133], [362, 382, 381, 380, 374, 373, 390, 249, 263]]

UPPER_INNER = [191, 80, 81, 82, 13, 312, 311, 310, 415]
LOWER_INNER = [95, 88, 178, 87, 14, 317, 402, 318, 324]
UPPER_OUTER = [185, 40, 39, 37, 0, 267, 269, 270, 409]
LOWER_OUTER = [146, 91, 181, 84, 17, 314, 405, 321, 375]
INNER_CORNERS = [78, 308]
OUTER_CORNERS = [61, 291]
LIP_CENTER = 13
UPPER_MIDDLE, LOWER_MIDDLE = UPPER_INNER[3:6], LOWER_INNER[3:6]  # where the lip gap is measured
UPPER_EDGE = [78, *UPPER_INNER, 308]
LOWER_EDGE = [78, *LOWER_INNER, 308]
UPPER_LIP = UPPER_INNER + UPPER_OUTER
LOWER_LIP = LOWER_INNER + LOWER_OUTER
LIPS = UPPER_LIP + LOWER_LIP + INNER_CORNERS + OUTER_CORNERS

CHIN = [149, 148, 152, 377, 378]
BELOW_LIP = [194, 200, 418]
JAW_SIDES = [58, 136, 214, 434, 365, 288]
CHEEKS = [205, 216, 436, 425]
BROWS = [70, 105, 107, 336, 334, 300]

# The points whose motion the model predicts. Checkpoints depend on this order.
_ROWS = [
    *(UPPER_INNER, UPPER_OUTER, LOWER_INNER, LOWER_OUTER, INNER_CORNERS, OUTER_CORNERS),
    *(CHIN, BELOW_LIP, JAW_SIDES, CHEEKS, NOSE_BASE, BROWS),
]
MOVING = [point for row in _ROWS for point in row]
MIRRORED = [MOVING.index(point) for row in _ROWS for point in reversed(row)]  # each one's mirror index


def get_moving_indices(points: list[int]) -> np.ndarray:
    """Return the indices of mesh points in `MOVING`."""
    return np.array([MOVING.index(point) for point in points])

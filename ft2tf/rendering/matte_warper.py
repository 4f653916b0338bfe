"""Moving a photo's matte exactly as the renderer moves the photo."""

from dataclasses import replace

import numpy as np

from ft2tf.face import landmarks as mesh
from ft2tf.face.reference import FaceFrame
from ft2tf.rendering.canvas import Canvas
from ft2tf.rendering.face_warper import FaceWarper
from ft2tf.rendering.motion import FaceMotion


class MatteWarper(FaceWarper):
    """Plans each frame's motion from the photo, and samples a uint8 (H, W, 4) `layer` in its place."""

    def __init__(self, source: FaceFrame, rest: np.ndarray, layer: np.ndarray) -> None:
        super().__init__(source, rest, is_photo=True)
        self._rest_points, self._layer_shape = rest[mesh.MOVING], layer.shape
        # With the rest shape's closed lips, the canvas has no teeth to paint over.
        self._canvas = Canvas(replace(source, image=layer, shape=rest), self._grid, reused=True)
        self._eyes = None

    def warp_layer(self, motion: FaceMotion) -> np.ndarray:
        """Return uint8 (T, H, W, 4)."""
        offsets = [mouth.offsets for mouth in motion.mouths] or motion.speech + motion.expression
        layers = np.empty((len(offsets), *self._layer_shape), np.uint8)
        self.warp_frames(self._rest_points + offsets, motion.idle, layers, motion.controls)
        return layers

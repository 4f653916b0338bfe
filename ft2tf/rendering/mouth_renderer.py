"""Rendering the mouth's interior, with the person's own teeth where the reference shows them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor

from ft2tf.face.crops import crop_mouth, measure_exposure
from ft2tf.face.geometry import measure_eye_span, measure_lip_gap, measure_mouth_width
from ft2tf.face.light import measure_light
from ft2tf.face.mouth import compute_crop_features, compute_lip_outline, compute_mouth_plane, measure_interior_depth
from ft2tf.face.reference import FaceFrame
from ft2tf.face.texture import measure_texture
from ft2tf.model.mouth import FIT_UNITS, LIP_MARGIN, STATE_UNITS, MouthAppearance
from ft2tf.model.network import FT2TFNetwork
from ft2tf.model.teeth import TEXEL
from ft2tf.rendering.grid import smoothstep
from ft2tf.rendering.mouth_region import MouthCoordinates, MouthRegion
from ft2tf.rendering.visemes import compute_state_changes, shade_pursed_mouths

MIN_TEETH_GAP = 0.065  # the lip gap, in eye spans, from which a reference's own teeth are used
# In FIT_UNITS and STATE_UNITS. The training mean includes mouths in shadow and many older speakers, who show their
# lower teeth; a portrait looks better with more of the upper teeth, in brighter and whiter light.
PORTRAIT_BIAS = {"level": 0.6, "red": -0.6, "drop": 0.5, "lower_drop": 0.7, "lower_level": -0.8}
SHARP_BLUR = 0.9  # pixels; that of a sharp photo
MIN_TEETH_AREA, MIN_TEETH_BRIGHTNESS = 0.006, 0.55  # in square eye spans, and relative to the image's white
TEETH_MARGIN, TEETH_FEATHER = 0.006, 0.012  # eye spans from the lips, for the reference's own teeth


class MouthRenderer:
    def __init__(self, model: FT2TFNetwork, frame: FaceFrame, rest: np.ndarray) -> None:
        self._model = model
        self._light = measure_light(frame.image, frame.landmarks)
        light = self._to_tensor(self._light)[None]
        eye_span, (blur, grain) = float(measure_eye_span(frame.pose)), measure_texture(frame.image, frame.landmarks)
        layers = model.mouth_decoder.textures(eye_span * min(SHARP_BLUR / blur, 1), _select_variant(rest))
        layers[:, :3] *= 1 + self._to_tensor(grain * _generate_grain(layers.shape[2:], eye_span))
        fit = light.new_tensor([[PORTRAIT_BIAS.get(name, 0) for name in FIT_UNITS]])
        self._appearance = MouthAppearance(layers, fit, light)
        self._mean_color, self._contrast = measure_exposure(frame.image, frame.pose)
        self._reference_teeth: tuple[np.ndarray, np.ndarray] | None = None
        if measure_lip_gap(frame.shape) >= MIN_TEETH_GAP:
            self._fit_reference_teeth(frame, rest)

    def draw_mouths(
        self,
        frames: np.ndarray,
        regions: Sequence[MouthRegion | None],
        articulation: np.ndarray,
        sources: Sequence[FaceFrame] = (),
    ) -> None:
        """Fill each frame's region in place, given articulation (T, F). A clip's `sources` set each frame's light."""
        visible = {index: region for index, region in enumerate(regions) if region and len(region.rows)}
        if not visible:
            return
        pixels = np.vstack([region.pixels for region in visible.values()])
        colors, _, shading = self._decode_pixels(list(visible.values()), pixels, articulation[list(visible)])
        if self._reference_teeth is not None:
            teeth = _sample_texture(*self._reference_teeth, pixels)
            colors += teeth[:, :3] * shading - colors * teeth[:, 3:]
        bounds = np.cumsum([len(region.rows) for region in visible.values()])[:-1]
        for (index, region), color in zip(visible.items(), np.split(colors.clip(0, 1) * 255, bounds), strict=True):
            if sources:
                mean_color, contrast = measure_exposure(sources[index].image, sources[index].pose)
                color = ((color - self._mean_color) * (contrast / self._contrast) + mean_color).clip(0, 255)
            backdrop = frames[index, region.rows, region.columns]
            frames[index, region.rows, region.columns] = backdrop + (color + 0.5 - backdrop) * region.coverage[:, None]

    def _fit_reference_teeth(self, frame: FaceFrame, rest: np.ndarray) -> None:
        """Use the teeth that an open mouth shows, if they are large and bright enough."""
        default, outline = self._appearance, compute_lip_outline(frame.pose, frame.shape, rest)
        crop = self._to_tensor(crop_mouth(frame.image, frame.pose, rest))[None] / 255
        inside = self._to_tensor(measure_interior_depth(compute_crop_features(outline)))[None] > LIP_MARGIN
        self._appearance = replace(default, fit=self._model.mouth_encoder(crop, inside, default.light)[0])
        self._reference_teeth = self._extract_teeth(frame, compute_mouth_plane(frame.pose, rest), outline)
        *color, area = self._reference_teeth[0].sum((0, 1)) / np.square(measure_eye_span(frame.pose))
        if area < MIN_TEETH_AREA or sum(color) < MIN_TEETH_BRIGHTNESS * area * float(default.light[0, 3:6].sum()):
            self._appearance, self._reference_teeth = default, None

    def _decode_pixels(
        self, regions: Sequence[MouthRegion], pixels: np.ndarray, articulation: np.ndarray
    ) -> list[np.ndarray]:
        decoder = self._model.mouth_decoder
        lips = np.stack([region.outline for region in regions])
        outlines = self._to_tensor(lips)
        appearance = replace(self._appearance, light=self._to_tensor(shade_pursed_mouths(self._light, lips)))
        frame_indices = torch.from_numpy(np.repeat(np.arange(len(regions)), [len(region.rows) for region in regions]))
        bias = outlines.new_tensor([PORTRAIT_BIAS.get(name, 0) for name in STATE_UNITS])
        state = decoder.predict_state(outlines, self._to_tensor(articulation)) + bias
        state += self._to_tensor(compute_state_changes(articulation))
        outputs = decoder(self._to_tensor(pixels), frame_indices.to(outlines.device), outlines, state, appearance)
        return [output.cpu().numpy() for output in outputs]

    def _extract_teeth(self, frame: FaceFrame, plane: np.ndarray, outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the upper teeth as premultiplied RGBA without the lips' shadows, and the map from (u, v) to it."""
        height, width = frame.image.shape[:2]
        edges = outline.reshape(-1, 2) @ plane[:, :2].T + plane[:, 2]
        left, top, columns, rows = cv2.boundingRect(edges.clip(0, (width - 1, height - 1)).astype(np.int32))
        region = MouthCoordinates(plane, outline, left, top, columns, rows).select_region()
        no_articulation = np.zeros((1, self._model.config.articulation_features))
        _, is_upper_tooth, shading = self._decode_pixels([region], region.pixels, no_articulation)
        feather = smoothstep((measure_interior_depth(region.pixels) - TEETH_MARGIN) / TEETH_FEATHER)
        alpha = (is_upper_tooth * feather)[:, None]
        colors = frame.image[region.rows, region.columns] / 255 / shading.clip(0.2)
        teeth = np.zeros((rows, columns, 4), np.float32)
        teeth[region.rows - top, region.columns - left] = np.hstack([colors * alpha, alpha])
        return teeth, (plane - [[0, 0, left], [0, 0, top]]).astype(np.float32)

    def _to_tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._model.device, torch.float32)


def _sample_texture(texture: np.ndarray, to_texture: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    row_length = 1024  # OpenCV refuses a map with a side over 32,766
    positions = np.pad(pixels[:, :2] @ to_texture[:, :2].T + to_texture[:, 2], ((0, -len(pixels) % row_length), (0, 0)))
    sampled = cv2.remap(texture, positions.reshape(-1, row_length, 2), None, cv2.INTER_LINEAR)
    return sampled.reshape(-1, 4)[: len(pixels)]


def _select_variant(rest: np.ndarray) -> int:
    """A face's proportions select its teeth, so that the same photo always gets the same ones."""
    return int(measure_mouth_width(rest) / 0.008)


def _generate_grain(shape: Sequence[int], eye_span: float) -> np.ndarray:
    """Return noise of unit deviation in texels, with features the size of the image's pixels."""
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=shape), (0, 0), 0.5 / (eye_span * TEXEL))
    return noise / noise.std()

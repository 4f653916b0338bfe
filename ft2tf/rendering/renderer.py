"""The renderer interface, and the one place where a preset's implementation is chosen."""

import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from ft2tf.face.crops import CROP_MARGIN, crop_face, pad_crop
from ft2tf.face.reference import FaceReference, load_face
from ft2tf.hub import DownloadOptions
from ft2tf.model.configuration import FT2TFConfig
from ft2tf.model.fast import FastDecoder
from ft2tf.model.network import FT2TFNetwork
from ft2tf.model.visual import VisualFeatures, to_pixel_values
from ft2tf.rendering.live import LiveRenderer
from ft2tf.rendering.motion import FaceMotion
from ft2tf.rendering.mouth_selection import MouthMemory
from ft2tf.rendering.paper import FaceBlender, PaperRenderer
from ft2tf.threads import limit_to_one_thread


class Renderer(Protocol):
    """Makes the frames of one face. It has no per-video state, so sessions and threads share it."""

    @property
    def visual(self) -> VisualFeatures:
        """The visual encoder's output for the face."""

    @property
    def mouth_memory(self) -> MouthMemory | None:
        """The reference's mouths, if there are several and the model attends to them."""

    def render_frames(self, motion: FaceMotion) -> Iterator[np.ndarray]:
        """Yield new uint8 (T, H, W, 3) arrays of at most CLIP_FRAMES frames."""


class RendererFactory:
    """Creates the renderers of one model. `dtype` is the face decoder's; by default, the device's fastest."""

    def __init__(self, model: FT2TFNetwork, dtype: torch.dtype | None = None) -> None:
        self._model = model
        self._decoder = FastDecoder(model.face_decoder, dtype) if model.config.preset == "paper" else None
        self.renders_offsets = self._decoder is None  # as opposed to decoding latent features
        self._cache: weakref.WeakKeyDictionary[FaceReference, Renderer] = weakref.WeakKeyDictionary()

    @torch.inference_mode()
    @limit_to_one_thread()
    def get_renderer(self, face: FaceReference) -> Renderer:
        """Return the renderer of full frames, which is cached for as long as `face` exists."""
        if face not in self._cache:
            visual = self._encode_crops(crop_reference_faces(face, self._model.config))
            if self._decoder:
                last_frame = face.get_frame(self._model.config.select_reference_frames(len(face.initial_shapes))[-1])
                self._cache[face] = PaperRenderer(self._decoder, visual, FaceBlender(last_frame))
            else:
                self._cache[face] = LiveRenderer(self._model, visual, weakref.proxy(face))
        return self._cache[face]

    @torch.inference_mode()
    def create_crop_renderer(self, crops: np.ndarray, download_options: DownloadOptions) -> Renderer:
        """Return a renderer of 96 px faces, with no blending or scaling, for reference crops uint8 (K, 96, 96, 3)."""
        visual = self._encode_crops(crops)
        if self._decoder:
            return PaperRenderer(self._decoder, visual, blender=None)
        face = load_face(pad_crop(crops[-1]), download_options=download_options)
        return _UnpaddingRenderer(visual, LiveRenderer(self._model, visual, face))

    def _encode_crops(self, crops: np.ndarray) -> VisualFeatures:
        return self._model.visual_encoder(to_pixel_values(crops, self._model.device))


@dataclass(frozen=True)
class _UnpaddingRenderer:
    visual: VisualFeatures
    padded_renderer: Renderer
    mouth_memory: None = None

    def render_frames(self, motion: FaceMotion) -> Iterator[np.ndarray]:
        inner = slice(CROP_MARGIN, -CROP_MARGIN)
        return (frames[:, inner, inner] for frames in self.padded_renderer.render_frames(motion))


def crop_reference_faces(face: FaceReference, config: FT2TFConfig) -> np.ndarray:
    """Return the visual encoder's input, uint8 (K, 96, 96, 3)."""
    frames = map(face.get_frame, config.select_reference_frames(len(face.initial_shapes)))
    return np.stack([crop_face(frame.image, frame.pose) for frame in frames])

"""Plots of the cross-attentions' weights, over the reference face and over the reference frames."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure, SubFigure

from ft2tf.evaluation.figures import DPI, MAX_LABEL_LENGTH, render_figure
from ft2tf.evaluation.generation import create_crop_session
from ft2tf.evaluation.transcript import Transcript
from ft2tf.face.crops import CROP_MARGIN, pad_crop
from ft2tf.face.networks import load_face_networks
from ft2tf.face.reference import FaceReference
from ft2tf.face.tracking import track_face
from ft2tf.model.visual import TOKEN_GRID
from ft2tf.options import GenerationOptions
from ft2tf.pipeline import FT2TFPipeline
from ft2tf.speech.chunk import WITHOUT_CONTEXT
from ft2tf.units import FACE_SIZE

TOKEN_COUNT = TOKEN_GRID**2 + 1  # of one reference frame; the last represents the whole face
MAX_WORD_MAPS = 3
MAX_PLOT_FRAMES = 100  # of the reference, and of the output
MOUTH_CROP = np.s_[48:88, 24:72]  # of a face crop
MIN_COLOR_RANGE = 2.0  # times the uniform weight; a narrower range would exaggerate nearly uniform attention
OVERLAY_COLORS = LinearSegmentedColormap.from_list("attention", ["#ff8c0000", "#f26a00a0", "#c83200e0"])


def compute_attention_maps(
    pipe: FT2TFPipeline, faces: np.ndarray, transcript: Transcript
) -> list[tuple[str, np.ndarray | None]]:
    """Return titles and weights (37,) for the first clause, summed over reference faces uint8 (K, 96, 96, 3).

    The weights are None for an attention that the model's config disables.
    """
    chunk, motion = next(create_crop_session(pipe, faces).predict_motion(islice(transcript.generate_chunks(), 1)))
    global_weights, local_weights = (
        None if weights is None else weights[0].unflatten(1, (-1, TOKEN_COUNT)).sum(1).float().cpu().numpy()
        for weights in (motion.fusion.global_attention, motion.fusion.local_attention)
    )
    maps = [("Global: the emotion", None if global_weights is None else global_weights[0])]
    maps.append(("Local: all frames", None if local_weights is None else local_weights.mean(0)))
    if local_weights is not None:
        word_indices = chunk.word_indices[WITHOUT_CONTEXT]
        for index in np.unique(word_indices[word_indices >= 0])[:MAX_WORD_MAPS]:
            word = chunk.words[index].text[:MAX_LABEL_LENGTH]
            maps.append((f"Local: “{word}”", local_weights[word_indices == index].mean(0)))
    return maps


@dataclass(frozen=True)
class FrameAttention:
    """The mouth attention's weights, with a clip's first half as the reference for the speech of its second."""

    references: np.ndarray  # uint8 (K, 96, 96, 3)
    weights: np.ndarray  # (T, K); a row sums to less than 1 where the mouth decoder takes over


def compute_frame_attention(
    pipe: FT2TFPipeline, faces: np.ndarray, frame_indices: np.ndarray, transcript: Transcript
) -> FrameAttention | None:
    """Run the attention on real faces uint8 (T, 96, 96, 3) at `frame_indices`. Nothing is rendered or scored.

    Returns None if the model has no mouth attention, or if fewer than two reference frames show a face.
    """
    if not pipe.model.config.has_mouth_attention:
        return None
    count, networks = min(len(faces) // 2, MAX_PLOT_FRAMES), load_face_networks(pipe.processor.download_options)
    tracked = enumerate(track_face(networks, map(pad_crop, faces[:count])))
    found = {index: frame for index, frame in tracked if frame.landmarks is not None}
    if len(found) < 2:
        return None
    face = FaceReference(networks, found.values())
    session = pipe.create_session(face, GenerationOptions(gestures=False))
    chunks = transcript.generate_chunks(range(frame_indices[count], frame_indices[2 * count - 1] + 1))
    mouths = [mouth for _, motion in session.predict_motion(chunks) for mouth in motion.mouths]
    references = np.stack([frame.image for frame in face.read_samples(count)])
    weights = np.zeros((len(mouths), len(references)))
    for row, mouth in zip(weights, mouths, strict=True):
        for source, weight in mouth.sources:
            row[source.index] = weight * mouth.opacity
    return FrameAttention(references[:, CROP_MARGIN:-CROP_MARGIN, CROP_MARGIN:-CROP_MARGIN], weights)


def draw_attention(
    face: np.ndarray, maps: list[tuple[str, np.ndarray | None]], frames: FrameAttention | None = None
) -> np.ndarray:
    """Return uint8 (H, W, 3): the maps over the last reference face, on one color scale, and `frames` below them."""
    max_weight = max(
        [MIN_COLOR_RANGE, *(TOKEN_COUNT * weights[:-1].max() for _, weights in maps if weights is not None)]
    )
    colors = ScalarMappable(Normalize(0, max_weight), OVERLAY_COLORS)
    figure = Figure((1.8 * (len(maps) + 1) + 1, 2.45 * (2 if frames else 1)), DPI, layout="constrained")
    rows = figure.subfigures(2 if frames else 1, squeeze=False)[:, 0]
    if frames:
        _draw_frame_attention(rows[1], frames)
    panels = rows[0].subplots(1, len(maps) + 1)
    extent, borders = (0, FACE_SIZE, FACE_SIZE, 0), np.linspace(0, FACE_SIZE, TOKEN_GRID + 1)
    for axes in panels:  # under a map the face is gray, so that only the weights have color
        image = face if axes is panels[0] else face.mean(-1)
        axes.imshow(image, "gray", vmin=0, vmax=255, extent=extent, interpolation="lanczos")
        axes.set(xticks=[], yticks=[])
    panels[0].set_title("Reference", size=10)
    for axes, (title, weights) in zip(panels[1:], maps, strict=True):
        axes.set_title(title, size=10, parse_math=False)
        axes.set_xlabel("disabled" if weights is None else f"+ {weights[-1]:.0%} on the whole face", size=9)
        if weights is not None:
            grid = TOKEN_COUNT * weights[:-1].reshape(TOKEN_GRID, TOKEN_GRID)
            axes.pcolormesh(borders, borders, grid, cmap=colors.cmap, norm=colors.norm, edgecolors="#ffffff50", lw=0.3)
    rows[0].colorbar(colors, ax=panels, shrink=0.75, pad=0.01, aspect=12, label="attention (1 = even)")
    return render_figure(figure)


def _draw_frame_attention(figure: SubFigure, frames: FrameAttention) -> None:
    panels = figure.subplot_mosaic([["weights", "0", "1"], ["weights", "2", "3"]], width_ratios=[5, 1, 1])
    axes = panels.pop("weights")
    image = axes.imshow(frames.weights.T, "Greys", vmin=0, vmax=1, origin="lower", aspect="auto")
    axes.set(xlabel="output frame", ylabel="reference frame")
    axes.set_title("Local: the clip's first half as the reference (not scored)", size=10)
    figure.colorbar(image, pad=0.01, label="weight")
    totals = frames.weights.mean(0)
    for axes in panels.values():
        axes.set_axis_off()
    for axes, index in zip(panels.values(), np.argsort(-totals), strict=False):
        axes.imshow(frames.references[index][MOUTH_CROP], interpolation="lanczos")
        axes.set_title(f"frame {index}: {totals[index]:.0%}", size=9)

"""Frame strips and lip-gap plots, as uint8 (H, W, 3) images. No pyplot, so threads may draw at once."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ft2tf.text.timeline import Word, find_span_indices
from ft2tf.units import FPS

DPI = 110
STRIP_FRAMES, STRIP_STEP = 10, 2  # frames shown, and frames from one to the next
TILE_INCHES = 1.15
ROW_SECONDS = 6  # a longer plot continues on another row, so that its words stay legible
COLORS = ("#222222", "#d55e00")
MAX_LABEL_LENGTH = 14  # characters


def render_figure(figure: Figure) -> np.ndarray:
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()


def get_word_label(words: Sequence[Word], frame: int) -> str:
    """Return the word at a frame, or an empty string."""
    index = find_span_indices(words, np.array([frame / FPS]))[0]
    return words[index].text[:MAX_LABEL_LENGTH] if index >= 0 else ""


def draw_strip(
    rows: Mapping[str, np.ndarray], frame_indices: np.ndarray, gaps: np.ndarray, words: Sequence[Word]
) -> np.ndarray:
    """Draw rows of faces (T, 96, 96, 3) at `frame_indices` (T,), where the lip gaps (T,) change most."""
    span = min((STRIP_FRAMES - 1) * STRIP_STEP, len(frame_indices) - 1)
    cumulative_motion = (
        np.abs(np.diff(gaps, prepend=gaps[0])) * (find_span_indices(words, frame_indices / FPS) >= 0)
    ).cumsum()
    start = int((cumulative_motion[span:] - cumulative_motion[: len(cumulative_motion) - span]).argmax())
    indices = range(start, start + span + 1, STRIP_STEP)

    width, height = TILE_INCHES * len(indices) + 0.35, TILE_INCHES * len(rows) + 0.45
    figure = Figure((width, height), DPI)
    margins = {"left": 0.33 / width, "right": 0.998, "bottom": 0.005, "top": 1 - 0.43 / height}
    grid = figure.subplots(
        len(rows), len(indices), squeeze=False, gridspec_kw={**margins, "wspace": 0.02, "hspace": 0.02}
    )
    for row, (name, faces) in zip(grid, rows.items(), strict=True):
        row[0].text(-0.08, 0.5, name, size=10, rotation=90, ha="right", va="center", transform=row[0].transAxes)
        for axes, index in zip(row, indices, strict=True):
            axes.imshow(faces[index], interpolation="lanczos")
            axes.set_axis_off()
    for axes, frame in zip(grid[0], frame_indices[indices], strict=True):
        axes.set_title(f"{get_word_label(words, frame)}\n{frame / FPS:.2f} s", size=9, pad=3, parse_math=False)
    return render_figure(figure)


def draw_gaps(real: np.ndarray, generated: np.ndarray, frame_indices: np.ndarray, words: Sequence[Word]) -> np.ndarray:
    """Plot two lip gaps (T,) at `frame_indices` (T,), with a break wherever frames are missing."""
    duration = (frame_indices[-1] + 1) / FPS
    row_count = math.ceil(duration / ROW_SECONDS)
    curves = np.full((2, frame_indices[-1] + 1), np.nan)
    curves[:, frame_indices] = real, generated
    figure = Figure((11.8, 0.7 + 2.1 * row_count), DPI, layout="constrained")
    row_axes = figure.subplots(row_count, squeeze=False, sharey=True)[:, 0]
    for row, axes in enumerate(row_axes):
        start, end = row * duration / row_count, (row + 1) * duration / row_count
        for name, curve, color in zip(("Real", "Generated"), curves, COLORS, strict=True):
            axes.plot(np.arange(len(curve)) / FPS, curve, color=color, label=name)
        for word in words:
            if word.end > start and word.start < end:
                axes.axvspan(word.start, word.end, facecolor="#eef1f5", edgecolor="white", linewidth=2, zorder=0)
        visible_words = [word for word in words if start <= (word.start + word.end) / 2 < end]
        word_axis = axes.secondary_xaxis("top")
        centers = [(word.start + word.end) / 2 for word in visible_words]
        labels = [word.text[:MAX_LABEL_LENGTH] for word in visible_words]
        word_axis.set_xticks(centers, labels, parse_math=False, rotation=35, ha="left", rotation_mode="anchor")
        axes.set(xlim=(start, end), ylabel="Lip gap (eye spans)")
    row_axes[-1].set_xlabel("Seconds")
    figure.legend(handles=row_axes[0].lines, loc="outside lower right", ncols=2, frameon=False)
    return render_figure(figure)

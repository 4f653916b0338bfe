"""The table of metrics, and the ones that need no pretrained network."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torchmetrics.functional.image import peak_signal_noise_ratio, structural_similarity_index_measure

from ft2tf.face import landmarks as mesh
from ft2tf.face.geometry import measure_lip_gap, measure_mouth_width
from ft2tf.text.timeline import SILENCE, Timeline, find_span_indices
from ft2tf.units import FPS

MODEL, FROZEN, WRONG_WORDS, REAL = "FT2TF", "Frozen frame", "Wrong words", "Real frames"

BATCH_FRAMES = 16
MAX_PSNR = 60.0  # dB; one identical frame would make a mean infinite
BILABIALS = ("p", "b", "m")
MAX_CLOSED_GAP = 0.03  # eye spans
CLOSURE_MARGINS = (0.05, 0.01)  # seconds before and after a phone in which to search; the lips lead the audio
MIN_SPEECH_FRAMES = 5  # frames that a correlation needs
MIN_DEVIATION = 1e-6  # eye spans; a smaller standard deviation is rounding error

Scores = dict[str, float | None]  # None where a clip gives nothing to measure


@dataclass(frozen=True)
class Metric:
    label: str
    digits: int
    higher_is_better: bool
    description: str

    @property
    def explanation(self) -> str:
        return f"{self.description} {'Higher' if self.higher_is_better else 'Lower'} is better."


_LIPS = {
    "gap_correlation": Metric(
        "Lip-gap correlation",
        3,
        True,
        "Whether the mouth opens and closes with the real one during speech, from -1 to 1.",
    ),
    "width_correlation": Metric(
        "Mouth-width correlation", 3, True, "Whether the mouth widens and narrows with the real one, from -1 to 1."
    ),
    "closure_rate": Metric(
        "Closure rate",
        2,
        True,
        "The fraction of p, b and m sounds on which the lips close. A shut mouth also scores 1.",
    ),
    "lip_lmd": Metric(
        "LipLMD", 4, False, "Lip landmark distance: how far 40 points of the lips are from the real ones, in eye spans."
    ),
    "face_found": Metric(
        "Face found", 2, True, "Fraction of frames that could be tracked. The others keep the last tracked shape."
    ),
}
_IMAGES = {
    "psnr": Metric(
        "PSNR (dB)", 2, True, "Peak signal-to-noise ratio: how close the face's pixels are to the real ones."
    ),
    "ssim": Metric("SSIM", 3, True, "Structural similarity of the face to the real one, up to 1."),
    "lpips": Metric("LPIPS", 3, False, "Learned perceptual distance, on AlexNet."),
    "fid": Metric("FID", 2, False, "Fréchet distance of Inception features, over all frames."),
    "csim": Metric("CSIM", 3, True, "Cosine of the ArcFace embeddings of the generated and the real face."),
    "dinov2_distance": Metric(
        "DINOv2 Fréchet distance", 1, False, "A substitute for FID on other features. It cannot be compared with FID."
    ),
}
_MOTION = {
    "predicted_gap_correlation": Metric(
        "Predicted lip-gap correlation", 3, True, "The lip-gap correlation of the predicted motion, before rendering."
    ),
    "predicted_width_correlation": Metric(
        "Predicted mouth-width correlation", 3, True, "The mouth-width correlation of the predicted motion."
    ),
}
GROUPS = {"Lips, tracked in the frames": _LIPS, "Images": _IMAGES, "Predicted motion": _MOTION}
METRICS = _LIPS | _IMAGES | _MOTION


def split_into_batches(faces: np.ndarray) -> tuple[Tensor, ...]:
    """Convert uint8 (T, H, W, 3) to uint8 batches (N, 3, H, W)."""
    return torch.tensor(faces).permute(0, 3, 1, 2).split(BATCH_FRAMES)


def compute_image_scores(faces: np.ndarray, real: np.ndarray) -> Scores:
    """Return the mean over frames of PSNR and SSIM, for uint8 (T, H, W, 3) twice."""
    psnr, ssim = [], []
    for batch, real_batch in zip(split_into_batches(faces), split_into_batches(real), strict=True):
        pair = batch / 255, real_batch / 255
        psnr.append(peak_signal_noise_ratio(*pair, data_range=1.0, reduction="none", dim=(1, 2, 3)).reshape(-1))
        ssim.append(torch.as_tensor(structural_similarity_index_measure(*pair, data_range=1.0, reduction="none")))
    return {"psnr": float(torch.cat(psnr).clamp_max(MAX_PSNR).mean()), "ssim": float(torch.cat(ssim).mean())}


def compute_lip_scores(
    shapes: np.ndarray, real: np.ndarray, frame_indices: np.ndarray, timeline: Timeline | None
) -> Scores:
    """Score shapes (T, 478, 3) at ascending `frame_indices` (T,). Without `timeline`, all count as speech."""
    is_speech = np.ones(len(frame_indices), bool) if timeline is None else compute_speech_mask(timeline, frame_indices)
    return {
        "gap_correlation": compute_correlation(measure_lip_gap(shapes)[is_speech], measure_lip_gap(real)[is_speech]),
        "width_correlation": compute_correlation(
            measure_mouth_width(shapes)[is_speech], measure_mouth_width(real)[is_speech]
        ),
        "closure_rate": None
        if timeline is None
        else compute_closure_rate(measure_lip_gap(shapes), frame_indices, timeline),
        "lip_lmd": float(np.linalg.norm(_center_lips(shapes) - _center_lips(real), axis=-1).mean()),
    }


def compute_motion_scores(
    motion: np.ndarray, real: np.ndarray, frame_indices: np.ndarray, timeline: Timeline | None
) -> Scores:
    """Score predicted offsets (T, M, 3) from a closed mouth, against real shapes (T, 478, 3)."""
    offsets = np.zeros_like(real)
    offsets[:, mesh.MOVING] = motion
    scores = compute_lip_scores(offsets, real, frame_indices, timeline)
    return {f"predicted_{name}": scores[name] for name in ("gap_correlation", "width_correlation")}


def compute_speech_mask(timeline: Timeline, frame_indices: np.ndarray) -> np.ndarray:
    return find_span_indices([phone for phone in timeline.phones if phone.symbol != SILENCE], frame_indices / FPS) >= 0


def compute_correlation(generated: np.ndarray, real: np.ndarray) -> float | None:
    """Return Pearson's r, or 0 if `generated` is constant."""
    if len(real) < MIN_SPEECH_FRAMES or real.std() < MIN_DEVIATION:
        return None
    return 0.0 if generated.std() < MIN_DEVIATION else float(np.corrcoef(generated, real)[0, 1])


def compute_closure_rate(gaps: np.ndarray, frame_indices: np.ndarray, timeline: Timeline) -> float | None:
    times, (before, after) = frame_indices / FPS, CLOSURE_MARGINS
    windows = [
        gaps[(times >= phone.start - before) & (times <= phone.end + after)]
        for phone in timeline.phones
        if phone.symbol in BILABIALS and times[0] <= phone.start and phone.end <= times[-1]
    ]
    is_closed = [window.min() < MAX_CLOSED_GAP for window in windows if len(window)]
    return float(np.mean(is_closed)) if is_closed else None


def _center_lips(shapes: np.ndarray) -> np.ndarray:
    lips = shapes[:, mesh.LIPS, :2]
    return lips - lips.mean(1, keepdims=True)

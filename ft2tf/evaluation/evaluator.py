"""`ft2tf evaluate`: a model of either preset, scored on prepared clips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from tqdm import tqdm

from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.evaluation.case import EvaluationCase
from ft2tf.evaluation.estimates import Estimate, FrechetDistance, estimate_mean
from ft2tf.evaluation.metrics import FROZEN, METRICS, MODEL, REAL, WRONG_WORDS, Scores
from ft2tf.evaluation.networks import FRECHET_METRICS, MetricNetworks
from ft2tf.evaluation.prepared_case import build_case
from ft2tf.evaluation.selection import MAX_SCORED_FRAMES, Selection, select_clips
from ft2tf.evaluation.transcript import get_timing_source
from ft2tf.face.networks import load_face_networks
from ft2tf.media.source import escape_unprintable
from ft2tf.pipeline import FT2TFPipeline

EXAMPLE_COUNT = 3  # per corpus, evenly spaced and not chosen by score

Table = dict[str, dict[str, Estimate | None]]  # by row, then by metric


@dataclass(frozen=True)
class ClipResult:
    source: str
    speaker: str
    text: str
    reference_frames: int
    scored_frames: int
    scores: dict[str, Scores]  # by row


@dataclass(frozen=True, eq=False)
class Example:
    corpus: str
    clip: ClipResult
    images: dict[str, np.ndarray]  # "strip", "plot" and "attention", uint8 (H, W, 3)


@dataclass(frozen=True)
class CorpusResult:
    rows: Table
    differences: Table  # the model's score minus each baseline's, clip by clip
    clips: list[ClipResult]


@dataclass
class Evaluation:
    """Its field names, and those of its parts, are the keys of results.json."""

    preset: str
    parameters: dict[str, int]  # by part, without the frozen text encoders
    split: str
    timing: str
    most_frames: int
    not_computed: dict[str, str]  # the reason, by metric
    corpora: dict[str, CorpusResult] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list, repr=False)


def evaluate(
    pipe: FT2TFPipeline,
    data: PreparedData,
    selection: Selection | None = None,
    *,
    use_timing: bool = True,
    max_frames: int = MAX_SCORED_FRAMES,
    networks: MetricNetworks | None = None,
) -> Evaluation:
    """Generate each clip from its first frames and its words, and score up to `max_frames` of the rest."""
    model, selection = pipe.model, selection or select_clips(data)
    load_face_networks(pipe.processor.download_options)  # a failed download is an error, not a reason to skip clips
    networks = networks or MetricNetworks.load(model.device, pipe.processor.download_options)
    parameters = {name: sum(each.numel() for each in part.parameters()) for name, part in model.named_children()}
    timing = get_timing_source(model.config, use_timing)
    result = Evaluation(model.config.preset, parameters, selection.split, timing, max_frames, networks.missing)
    for corpus, items in selection.corpora.items():
        accumulator, example_items = _ScoreAccumulator(networks), items[:: math.ceil(len(items) / EXAMPLE_COUNT)]
        for item in tqdm(items, escape_unprintable(corpus), unit="clip", leave=False, disable=None):
            try:
                case = build_case(pipe, data, item, use_timing, max_frames)
            except FT2TFError as error:
                result.skipped.append(f"Skipped {escape_unprintable(f'{corpus}/{item.source}')}: {error}")
                tqdm.write(result.skipped[-1])
                continue
            clip = accumulator.add_case(item, case)
            if item in example_items:
                result.examples.append(Example(corpus, clip, case.draw_figures(pipe)))
        if accumulator.clips:
            result.corpora[corpus] = accumulator.summarize_scores()
    if not result.corpora:
        raise FT2TFError(f"None of the clips in {data.directory} could be scored.")
    return result


class _ScoreAccumulator:
    """The scores of one corpus. It keeps no frames."""

    def __init__(self, networks: MetricNetworks) -> None:
        self._networks = networks
        self._distances: dict[tuple[str, str], FrechetDistance] = {}
        self.clips: list[ClipResult] = []

    def add_case(self, item: Item, case: EvaluationCase) -> ClipResult:
        scores, features = case.compute_scores(), case.extract_features(self._networks)
        for row in (MODEL, FROZEN, WRONG_WORDS):
            faces, real_faces = case.rows[row].faces, case.ground_truth.faces
            scores[row] |= self._networks.compute_scores(faces, real_faces, features[row], features[REAL])
            for name in features[REAL].keys() & FRECHET_METRICS:
                distance = self._distances.setdefault((row, name), FrechetDistance(features[REAL][name].shape[1]))
                distance.add_clip(features[row][name], features[REAL][name])
        clip = ClipResult(item.source, item.speaker, item.text, len(case.references), len(case.frame_indices), scores)
        self.clips.append(clip)
        return clip

    def summarize_scores(self) -> CorpusResult:
        scores = [clip.scores for clip in self.clips]
        rows = {row: _estimate_means([clip[row] for clip in scores]) for row in scores[0]}
        for (row, name), distance in self._distances.items():
            rows[row][name] = distance.compute_estimate()
        differences = {
            row: _estimate_means([_subtract_scores(clip[MODEL], clip[row]) for clip in scores])
            for row in (FROZEN, WRONG_WORDS)
        }
        return CorpusResult(rows, differences, self.clips)


def _estimate_means(clips: Sequence[Scores]) -> dict[str, Estimate | None]:
    return {name: estimate_mean(clip[name] for clip in clips) for name in METRICS if name in clips[0]}


def _subtract_scores(scores: Scores, baseline: Scores) -> Scores:
    pairs = {name: (scores[name], baseline[name]) for name in scores}
    return {name: None if a is None or b is None else a - b for name, (a, b) in pairs.items()}

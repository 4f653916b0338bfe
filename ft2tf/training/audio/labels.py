"""A teacher's predictions for whole recordings, and its alignments of their transcripts, cached on disk."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from ft2tf.media.output import write_atomically
from ft2tf.model.audio_encoder import FramePredictions
from ft2tf.speech.viterbi import AlignmentPath
from ft2tf.text.timeline import Timeline

ALIGNED_SHARE = 0.9  # of transcripts; those that fit worst are misread, or are mispronounced by espeak


@dataclass(frozen=True)
class TeacherLabels:
    directory: Path

    def get_path(self, item_id: str) -> Path:
        return self.directory / f"{item_id}.safetensors"

    def write_item(self, item_id: str, predictions: FramePredictions, path: AlignmentPath | None) -> None:
        """`predictions` has no batch axis."""
        tensors = {
            "motion": predictions.motion,
            "articulation": predictions.articulation_logits.sigmoid(),
            "phones": predictions.phone_logits.softmax(-1),
        }
        alignment = path and {"cost": path.mean_cost, "timeline": path.timeline.to_dict()}
        self.directory.mkdir(exist_ok=True)
        with write_atomically(self.get_path(item_id)) as temporary:
            arrays = {name: tensor.half().contiguous().cpu().numpy() for name, tensor in tensors.items()}
            save_file(arrays, temporary, {"alignment": json.dumps(alignment)})

    def read_array(self, item_id: str, name: str, rows: slice) -> np.ndarray:
        """Return rows of "motion" (T, M, 3), "articulation" (T, S, F) or "phones" (T, S, K), as float16."""
        with safe_open(self.get_path(item_id), "np") as file:
            return file.get_slice(name)[rows]

    def read_timelines(self, item_ids: Sequence[str]) -> dict[str, Timeline]:
        """Return the alignments that fit best."""
        alignments = {}
        for item_id in item_ids:
            with safe_open(self.get_path(item_id), "np") as file:
                if alignment := json.loads(file.metadata()["alignment"]):
                    alignments[item_id] = alignment
        best = sorted(alignments, key=lambda key: alignments[key]["cost"])[: round(ALIGNED_SHARE * len(alignments))]
        return {item_id: Timeline.from_dict(alignments[item_id]["timeline"]) for item_id in best}

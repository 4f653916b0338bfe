"""Scores the shipped checkpoint's emotions on the model-labelled sentences that it was not trained on."""

from collections import Counter

import torch

from ft2tf import FT2TFPipeline
from ft2tf.data.emotions import EMOTION_SENTENCES
from ft2tf.model.presets import EMOTIONS


def main() -> None:
    pipe, rows = FT2TFPipeline.from_pretrained(), [row for row in EMOTION_SENTENCES if row["split"] == "test"]
    embeddings = torch.from_numpy(pipe.processor.emotion_encoder([row["sentence"] for row in rows]))
    predictions = pipe.model.emotion_classifier.predict_ids(embeddings)
    counts = Counter((row["emotion"], EMOTIONS[index]) for row, index in zip(rows, predictions, strict=True))
    print("| Label | " + " | ".join(EMOTIONS) + " |\n|" + "---|" * (len(EMOTIONS) + 1))
    for label in EMOTIONS:
        print(f"| {label} | " + " | ".join(str(counts[label, shown]) for shown in EMOTIONS) + " |")
    print(f"\nRight: {sum(counts[label, label] for label in EMOTIONS)} of {counts.total()}")


if __name__ == "__main__":
    main()

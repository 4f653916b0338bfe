"""The model-labelled sentences on which the emotion classifier is trained."""

import csv
import hashlib
from importlib.resources import files

_TABLE = files("ft2tf.data").joinpath("emotion_sentences.tsv").read_text("utf-8")

EMOTION_SENTENCES = list(csv.DictReader(_TABLE.splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))
CACHE_KEY = f"sentences-{hashlib.sha256(_TABLE.encode()).hexdigest()[:12]}"

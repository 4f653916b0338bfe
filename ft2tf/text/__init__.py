"""From text to timed phones: markup removal, clauses, normalization, phonemes and the frozen text encoders."""

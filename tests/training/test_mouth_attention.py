import json
from dataclasses import replace

import numpy as np
import torch

from ft2tf import FT2TFConfig, FT2TFModel
from ft2tf.processing import PACKAGED_CHECKPOINT
from ft2tf.training.live.mouth_attention import MouthAttentionExamples, compute_attention_errors
from ft2tf.training.sampling import move_to_device


def test_attention_is_added_to_an_older_checkpoint_without_changing_its_weights(train, finished_run, tmp_path):
    source = FT2TFModel(replace(FT2TFConfig.from_pretrained(finished_run / "model"), mouth_attention=False))
    source.save_pretrained(directory := tmp_path / "older")
    settings = json.loads((directory / "config.json").read_text())
    del settings["mouth_attention"]
    (directory / "config.json").write_text(json.dumps(settings))
    assert FT2TFModel.from_pretrained(directory).mouth_attention is None

    assert (
        train(tmp_path / "run", "--init-from", directory, "--set=mouth_attention=true", "--mouth-attention-only") == 0
    )
    weights = FT2TFModel.from_pretrained(tmp_path / "run" / "model").state_dict()
    assert all(torch.equal(weights[name], expected) for name, expected in source.state_dict().items())
    assert not torch.equal(weights["mouth_attention.projection"], torch.eye(10))
    assert weights["mouth_attention.mean_opening"].any()


def test_attention_only_run_needs_a_source_model(train, tmp_path, capsys):
    assert train(tmp_path, "--mouth-attention-only") == 1
    assert "needs --init-from" in capsys.readouterr().err


def test_whole_run_trains_the_attention(finished_run):
    assert not torch.equal(FT2TFModel.from_pretrained(finished_run / "model").mouth_attention.projection, torch.eye(10))


def test_packaged_attention_reconstructs_mouths_better_than_uniform_attention(prepared):
    batch = MouthAttentionExamples(prepared, prepared.items).sample_batch(np.random.default_rng(0), 32)
    attention = FT2TFModel.from_pretrained(PACKAGED_CHECKPOINT).mouth_attention
    error, uniform_error = compute_attention_errors(attention, move_to_device(batch, torch.device("cpu")))
    assert error < 0.8 * uniform_error

import copy
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from torch.nn import functional

from ft2tf import FT2TFError, FT2TFPipeline
from ft2tf.cli import main
from ft2tf.data.store import encode_image, pack_images
from ft2tf.evaluation.attention import compute_attention_maps, compute_frame_attention, draw_attention
from ft2tf.evaluation.evaluator import evaluate
from ft2tf.evaluation.metrics import FROZEN, MODEL, REAL, WRONG_WORDS
from ft2tf.evaluation.networks import MetricNetworks
from ft2tf.evaluation.prepared_case import build_case
from ft2tf.evaluation.report import format_summary, write_report
from ft2tf.evaluation.selection import select_clips
from ft2tf.evaluation.transcript import Transcript
from ft2tf.hub import DownloadOptions

MARKUP = "<img src=x onerror=alert(1)>"


def pool_mouth_pixels(faces):
    return functional.avg_pool2d(faces[:, :1, 60:84, 36:60].float(), 6).flatten(1)


@pytest.fixture(scope="module")
def result(pipe, create_prepared):
    networks = MetricNetworks({"fid": pool_mouth_pixels}, {"lpips": "Its weights are not cached."})
    return evaluate(pipe, create_prepared(source=MARKUP, corpus=MARKUP), networks=networks)


def test_right_words_beat_both_baselines(result):
    rows = {row: {name: e and e.value for name, e in each.items()} for row, each in result.corpora[MARKUP].rows.items()}
    assert rows[REAL]["gap_correlation"] > 0.9
    for name in ("gap_correlation", "predicted_gap_correlation"):
        assert rows[MODEL][name] > 0.8
        assert rows[WRONG_WORDS][name] < 0.5
        assert rows[FROZEN][name] == 0
    assert rows[MODEL]["lip_lmd"] < min(rows[FROZEN]["lip_lmd"], rows[WRONG_WORDS]["lip_lmd"])
    assert rows[MODEL]["fid"] < rows[FROZEN]["fid"]


def test_report_states_its_conditions_and_escapes_names(result, pipe, tmp_path):
    page = write_report(result, tmp_path / "report", MARKUP, "data").read_text("utf-8")
    assert MARKUP not in page
    assert page.count("<caption>") == page.count("Timing from the recording") == page.count('"row">Wrong words') == 3
    assert "Its weights are not cached." in page
    assert "LPIPS: not computed. Its weights are not cached." in format_summary(result)
    assert all((tmp_path / "report" / f"{name}-2.png").is_file() for name in ("strip", "plot", "attention"))

    saved = json.loads((tmp_path / "report" / "results.json").read_text())
    assert saved["parameter_count"] == pipe.model.num_parameters()
    psnr, clips = saved["corpora"][MARKUP]["rows"][FROZEN]["psnr"], saved["corpora"][MARKUP]["clips"]
    assert psnr["low"] < psnr["value"] < psnr["high"]
    assert psnr["value"] == pytest.approx(np.mean([clip["scores"][FROZEN]["psnr"] for clip in clips]))


def test_target_frames_cannot_change_the_output(each_preset_pipe, prepared, create_prepared):
    item = prepared.items[0]
    before = build_case(each_preset_pipe, prepared, item, True, 10)
    reference_count = len(before.references)
    assert reference_count == (15 if each_preset_pipe.model.config.preset == "paper" else 1)

    def replace_targets(arrays):
        bounds = arrays["faces_bounds"]
        faces = [arrays["faces"][bounds[frame] : bounds[frame + 1]].tobytes() for frame in range(reference_count)]
        faces += [encode_image(before.references[0, :, ::-1])] * (len(bounds) - 1 - reference_count)
        later = {
            name: np.concatenate([arrays[name][:reference_count], 2 * arrays[name][reference_count:]])
            for name in ("shapes", "poses")
        }
        whole_clip = {name: 0 * arrays[name] for name in ("rest", "light", "mel", "mouths")}
        return arrays | later | whole_clip | pack_images("faces", faces)

    after = build_case(each_preset_pipe, create_prepared(replace_targets), item, True, 10)
    assert not np.array_equal(before.rows[REAL].faces, after.rows[REAL].faces)
    for row in (MODEL, FROZEN, WRONG_WORDS):
        assert np.array_equal(before.rows[row].faces, after.rows[row].faces)
    assert not np.array_equal(before.rows[MODEL].faces, before.rows[WRONG_WORDS].faces)


def test_timing_from_text_ignores_the_recording(pipe, prepared):
    item = prepared.items[0]
    aligned, delayed = (build_case(pipe, prepared, each, False, 10) for each in (item, replace(item, offset=0.2)))
    assert aligned.real_timeline != delayed.real_timeline
    assert np.array_equal(aligned.rows[MODEL].faces, delayed.rows[MODEL].faces)
    recording_timed = build_case(pipe, prepared, replace(item, offset=0.2), True, 10)
    assert not np.array_equal(recording_timed.rows[MODEL].faces, delayed.rows[MODEL].faces)


def test_attention_maps_are_the_models_weights(paper_pipe, prepared):
    item = prepared.items[0]
    faces, transcript = (
        prepared.read_images(item, "faces", range(2)),
        Transcript(item.text, prepared.read_annotations(item).timeline),
    )

    def attend_to_one_token(queries, tokens, mask):
        weights = queries.new_zeros(1, queries.shape[1], tokens.shape[1])
        weights[..., 37 + 4 * 6 + 1] = 1  # the second frame's fifth row and second column
        return queries, weights

    altered = type(paper_pipe)(copy.deepcopy(paper_pipe.model))
    altered.model.local_attention.forward, altered.model.global_attention = attend_to_one_token, None
    (_, global_weights), *local = maps = compute_attention_maps(altered, faces, transcript)
    assert global_weights is None
    assert len(local) == 4  # all frames, and three words
    assert all(weights[:-1].reshape(6, 6)[4, 1] == 1 for _, weights in local)
    assert draw_attention(faces[-1], maps).dtype == np.uint8


def test_frame_attention_shows_the_reference_frames_in_use(pipe, paper_pipe, prepared):
    item = prepared.items[0]
    indices, transcript = np.arange(item.frame_count), Transcript(item.text, prepared.read_annotations(item).timeline)
    faces = prepared.read_images(item, "faces", indices)
    frames = compute_frame_attention(pipe, faces, indices, transcript)
    assert frames.weights.shape == (item.frame_count // 2,) * 2
    assert np.median(frames.weights.max(1)) > 0.5
    assert len(set(frames.weights.argmax(1))) > 2
    assert compute_frame_attention(paper_pipe, faces, indices, transcript) is None


def test_default_split_is_test_if_there_is_one(create_prepared):
    data = create_prepared()
    assert select_clips(data).split == "all"
    data.write_index([data.items[0], replace(data.items[1], split="test")])
    assert select_clips(data).split == "test"
    assert list(select_clips(data).corpora.values()) == [data.items[1:]]


def test_limit_samples_each_corpus_evenly(prepared):
    items = [replace(prepared.items[0], corpus=corpus, text=str(index)) for corpus in "ab" for index in range(6)]
    corpora = select_clips(SimpleNamespace(items=items), limit=3).corpora
    assert corpora == {"a": items[0:6:2], "b": items[6::2]}


def test_command_scores_a_paper_model(paper_pipe, prepared, tmp_path, capsys):
    paper_pipe.save_pretrained(tmp_path / "model")
    options = ["--model", str(tmp_path / "model"), "--frames", "15", "--limit", "1", "--timing", "text"]
    assert main(["evaluate", str(prepared.directory), "-o", str(tmp_path / "report"), "--no-networks", *options]) == 0
    assert "timing from text alone" in capsys.readouterr().out
    results = json.loads((tmp_path / "report" / "results.json").read_text())
    assert (results["preset"], results["timing"], results["most_frames"]) == ("paper", "text alone", 15)
    assert results["not_computed"].keys() == {"lpips", "fid", "csim"}
    (corpus,) = results["corpora"].values()
    lip_metrics = {"gap_correlation", "width_correlation", "closure_rate", "lip_lmd", "face_found"}
    assert corpus["rows"][MODEL].keys() == lip_metrics | {"psnr", "ssim"}
    assert [(clip["reference_frames"], clip["scored_frames"]) for clip in corpus["clips"]] == [(15, 15)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--split test", "{} has no clips with images in its test split. Prepare some, without --geometry-only."),
        ("--frames 4", "--frames must be between 5 and 750, got 4."),
        ("--frames 751", "--frames must be between 5 and 750, got 751."),
        ("--limit 0", "`limit` must be at least 1, got 0."),
        ("--limit -2", "`limit` must be at least 1, got -2."),
        ("--no-networks --dinov2", "--no-networks cannot be combined with --arcface or --dinov2."),
    ],
)
def test_invalid_options_fail_with_one_line_before_the_model_loads(prepared, tmp_path, capsys, options, message):
    paths = [str(prepared.directory), "-o", str(tmp_path / "report"), "--model", str(tmp_path)]
    assert main(["evaluate", *paths, *options.split()]) == 1
    assert capsys.readouterr() == ("", f"ft2tf: {message.format(prepared.directory)}\n")
    assert not (tmp_path / "report").exists()


def test_download_options_reach_the_face_models(pipe, prepared, tmp_path):
    with pytest.raises(FT2TFError, match=r"face models.*local_files_only"):
        evaluate(FT2TFPipeline(pipe.model, DownloadOptions(tmp_path, local_files_only=True)), prepared)

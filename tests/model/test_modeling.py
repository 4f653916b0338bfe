import pytest
import torch
from torch import nn
from torch.nn import functional

from ft2tf import FT2TFConfig, FT2TFModel
from ft2tf.model.fast import FastDecoder
from ft2tf.model.presets import VIT_SIZES
from ft2tf.model.text import spread_words_evenly

each_preset = pytest.mark.parametrize("preset", ["live", "paper"])


def run_model(model, inputs):
    output = model(**inputs)
    return output.faces if "faces" in output else torch.cat([output.motion, output.expression[:, None]], 1)


def affects_output(model, inputs, name):
    return not torch.equal(run_model(model, inputs), run_model(model, inputs | {name: inputs[name].flip(0)}))


def build_full_size_model(**changes):
    with torch.device("meta"):
        return FT2TFModel(FT2TFConfig.from_preset("paper", **changes))


def test_paper_preset_has_the_papers_size_and_layers():
    model = build_full_size_model()
    assert 37e6 < model.num_parameters() < 44e6
    assert sum(isinstance(layer, nn.Conv2d) for layer in model.visual_encoder.modules()) == 18
    channel_counts = [block.conv.out_channels for block in model.face_decoder.blocks[:6]]
    assert channel_counts == [512, 512, 384, 256, 128, 64]


@pytest.mark.parametrize(("backbone", "millions"), [("vit-b", 86), ("vit-l", 303)])
def test_the_vits_have_their_standard_sizes(backbone, millions):
    assert build_full_size_model(visual_backbone=backbone).visual_encoder.vit.num_parameters() / 1e6 == pytest.approx(
        millions, 0.01
    )


def test_a_vit_generates_and_loads(build_model, inputs, monkeypatch, tmp_path):
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    monkeypatch.setitem(VIT_SIZES, "vit-b", small)
    model = build_model(visual_backbone="vit-b")
    model.save_pretrained(tmp_path)
    output = FT2TFModel.from_pretrained(tmp_path)(**inputs)
    torch.testing.assert_close(output.faces, model(**inputs).faces)
    assert output.local_attention.shape == (2, 6, 3 * 37)


def test_faces_are_in_range_and_vary_over_time(build_model, inputs):
    model = build_model()
    faces = model(**inputs).faces
    assert faces.shape == (2, 6, 3, 96, 96) and 0 <= faces.min() < faces.max() <= 1
    assert not torch.equal(faces[:, 0], faces[:, 1])


def test_a_clip_gives_the_same_alone_as_in_a_batch(build_model, inputs):
    model = build_model()
    alone = model(**{name: value[1:] for name, value in inputs.items()}).faces
    torch.testing.assert_close(alone, model(**inputs).faces[1:])


@each_preset
@pytest.mark.parametrize(
    ("changes", "ignored"),
    [
        ({}, []),
        ({"emotion_text": False}, ["sentence_embedding"]),
        ({"language_text": False}, ["word_states"]),
        ({"language_encoder": None}, ["word_states"]),
        ({"phoneme_timing": False}, ["articulation"]),
    ],
)
def test_switch_removes_its_input_and_no_other(build_model, inputs, preset, changes, ignored):
    model = build_model(preset, **changes)
    assert [name for name in inputs if not affects_output(model, inputs, name)] == ignored


@each_preset
@pytest.mark.parametrize(("switch", "features"), [("global_attention", "emotion"), ("local_attention", "speech")])
def test_attention_switch_disconnects_its_features_from_the_reference(build_model, inputs, preset, switch, features):
    pixel_values = inputs.pop("pixel_values")
    for is_enabled in (True, False):
        model = build_model(preset, **{switch: is_enabled})
        first, second = (model.fuse(model.visual_encoder(each), **inputs) for each in (pixel_values, 1 - pixel_values))
        assert torch.equal(*(getattr(each, f"{features}_features") for each in (first, second))) != is_enabled
        assert (getattr(first, switch) is not None) == is_enabled


@each_preset
def test_emotion_ids_override_the_sentence(build_model, inputs, preset):
    model = build_model(preset)
    for prototypes in (buffer for name, buffer in model.named_buffers() if name == "emotion_prototypes"):
        prototypes.normal_()
    inputs |= {"emotion_ids": torch.tensor([1, 2])}
    assert affects_output(model, inputs, "emotion_ids") and not affects_output(model, inputs, "sentence_embedding")


def test_keep_reference_blends_the_output_over_the_reference(build_model, inputs):
    corner_errors = [
        (build_model(keep_reference=keep)(**inputs).faces - inputs["pixel_values"][:, -1:])[..., :8, :8].abs().mean()
        for keep in (True, False)
    ]
    assert corner_errors[0] < 0.05 < 0.2 < corner_errors[1]


def test_without_attention_only_the_last_reference_frame_counts(build_model, inputs):
    last_only = inputs | {"pixel_values": inputs["pixel_values"][:, -1:]}
    model = build_model(global_attention=False, local_attention=False)
    torch.testing.assert_close(model(**inputs).faces, model(**last_only).faces)
    assert not torch.equal(build_model()(**inputs).faces, build_model()(**last_only).faces)


def test_lower_half_decoder_copies_the_upper_half(build_model, inputs):
    faces = build_model(whole_face=False)(**inputs).faces
    same = faces == inputs["pixel_values"][:, -1:]
    assert same[..., :48, :].all() and not same[..., 48:, :].all()


def test_the_alignment_free_form_keeps_the_order_of_words_and_nothing_of_their_timing():
    timed = torch.tensor([[0, 1, 1, 1, 0, 2], [1, 2, 2, 2, 2, 2], [0, 0, 0, 0, 0, 0], [3, 0, 0, 2, 1, 0.0]])
    even = [[1, 1, 1, 2, 2, 2], [1, 1, 1, 2, 2, 2], [0] * 6, [3, 3, 2, 2, 1, 1]]
    assert spread_words_evenly(timed[..., None], torch.ones_like(timed))[..., 0].tolist() == even


def test_skip_fusion_block_is_a_convolution_of_the_concatenation(build_model):
    block = build_model().face_decoder.blocks[-1]
    features, skip = torch.randn(3, 4, 8, 8), torch.randn(1, 1, 8, 8)
    joined = torch.cat([features, skip.expand(3, -1, -1, -1)], 1)
    plain = functional.conv2d(joined, torch.cat([block.conv.weight, block.skip.weight], 1), padding=1)
    torch.testing.assert_close(block(features, block.skip(skip)), block.norm(plain).relu())


@pytest.mark.parametrize("whole_face", [True, False])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.02)])
def test_the_fast_decoder_equals_the_plain_one(build_model, inputs, whole_face, dtype, tolerance):
    model = build_model(whole_face=whole_face)
    fast, visual = FastDecoder(model.face_decoder, dtype), model.visual_encoder(inputs["pixel_values"])
    fusion = model.fuse(visual, inputs["articulation"], inputs["word_states"], inputs["sentence_embedding"])
    faces = fast(fusion.speech_features, fast.compute_skips(visual, fusion.emotion_features))
    torch.testing.assert_close(faces, model(**inputs).faces, atol=tolerance, rtol=0)

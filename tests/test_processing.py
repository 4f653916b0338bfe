import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from ft2tf import FT2TFConfig, FT2TFError, FT2TFModel, FT2TFPipeline, FT2TFProcessor
from ft2tf.options import GenerationOptions
from ft2tf.rendering.visemes import shape_visemes

TEXTS = ["Hi.", "What a wonderful day this is!"]
AUTO_CLASSES = "from transformers import AutoConfig, AutoModel, AutoProcessor"


def make_paper_pipeline(**changes):
    encoders = {"emotion_encoder": FT2TFConfig.emotion_encoder, "language_encoder": "EleutherAI/gpt-neo-125m"}
    sizes = {"emotion_width": 384, "language_width": 768, "language_layers": 1, "width": 16, "visual_channels": 1}
    torch.manual_seed(0)
    return FT2TFPipeline(FT2TFModel(FT2TFConfig.from_preset("paper", **encoders, **sizes, **changes)))


@pytest.mark.parametrize("imports", [f"import ft2tf; {AUTO_CLASSES}", f"{AUTO_CLASSES}; import ft2tf"])
def test_auto_classes_load_a_saved_model_after_a_plain_import(pipe, tmp_path, imports):
    pipe.model.save_pretrained(tmp_path)
    loads = "print(*(type(c.from_pretrained(sys.argv[1])).__name__ for c in (AutoModel, AutoConfig, AutoProcessor)))"
    result = subprocess.run([sys.executable, "-c", f"import sys; {imports}; {loads}", tmp_path], capture_output=True)
    assert (result.stdout.split(), result.stderr) == ([b"FT2TFModel", b"FT2TFConfig", b"FT2TFProcessor"], b"")


@pytest.mark.parametrize("options", [{}, {"voice": None, "speed": 1.3, "emotion": "sad"}])
@torch.no_grad()
def test_model_output_is_the_motion_that_the_pipeline_renders(pipe, face, portrait, options):
    output = pipe.model(**pipe.processor(text=TEXTS[1], images=portrait, return_tensors="pt", **options))
    generation_options = GenerationOptions(**options)
    chunks = pipe.processor.generate_chunks(TEXTS[1], generation_options)
    ((_, motion),) = pipe.create_session(face, generation_options).predict_motion(chunks)
    assert output.motion.shape == (1, len(pipe(TEXTS[1], face=face, **options).frames), 67, 3)
    # Besides shaping visemes, the predictor only moves lips that would cross, and only vertically.
    expected = shape_visemes(output.motion[0].numpy(), motion.articulation)
    np.testing.assert_allclose(expected[..., ::2], motion.speech[..., ::2], atol=1e-6)
    torch.testing.assert_close(output.expression, pipe.model.decode_motion(motion.fusion)[1])
    torch.testing.assert_close(output.local_attention, motion.fusion.local_attention)


@pytest.mark.parametrize("changes", [None, {}, {"phoneme_timing": False}], ids=["live", "paper", "paper untimed"])
@torch.no_grad()
def test_padded_batch_equals_its_examples_alone(pipe, face, recordings, changes):
    pipe = pipe if changes is None else make_paper_pipeline(**changes)
    name, faces = "motion" if changes is None else "faces", [face, pipe.load_face(recordings / "clip0.mp4")]
    batch = pipe.processor(text=TEXTS, images=faces, voice=None)
    outputs = pipe.model(**batch)[name]
    assert batch["attention_mask"][0, -1] == 0
    assert batch["reference_mask"].sum(1).tolist() == [1, 1 if changes is None else 15]
    for output, mask, text, source in zip(outputs, batch["attention_mask"], TEXTS, faces, strict=True):
        alone = pipe.model(**pipe.processor(text=text, images=source, voice=None))[name][0]
        torch.testing.assert_close(output[mask == 1], alone)


@pytest.mark.parametrize("preset", ["live", "paper"])
def test_labels_give_a_loss_that_ignores_padding_and_trains(pipe, face, preset):
    pipe = make_paper_pipeline() if preset == "paper" else FT2TFPipeline(FT2TFModel(replace(pipe.model.config)))
    batch = pipe.processor(text=TEXTS, images=face, voice=None)
    output = pipe.model(**batch)
    assert output.loss is None
    labels = output["faces" if preset == "paper" else "motion"].detach().clone()
    labels[batch["attention_mask"] == 0] = 9
    assert pipe.model(**batch, labels=labels).loss.item() == pytest.approx(0, abs=1e-6)
    pipe.model(**batch, labels=labels + 0.1).loss.backward()
    assert pipe.model.speech_queries.articulation.weight.grad.abs().sum() > 0


def test_processor_survives_pickling(pipe, face):
    expected = pipe.processor(text="Hi.", images=face)["articulation"]
    assert torch.equal(pickle.loads(pickle.dumps(pipe.processor))(text="Hi.", images=face)["articulation"], expected)


def test_every_clause_of_a_text_is_encoded(pipe, face):
    text = "Hello there. How are you?"
    assert pipe.processor(text=text, images=face)["attention_mask"].sum() == len(pipe(text, face=face).frames)


def test_saving_a_processor_never_replaces_a_model(pipe, tmp_path):
    pipe.processor.save_pretrained(tmp_path)
    assert FT2TFProcessor.from_pretrained(tmp_path).model.config.width == pipe.model.config.width
    FT2TFModel(FT2TFConfig(width=8)).save_pretrained(tmp_path)
    pipe.processor.save_pretrained(tmp_path)
    assert FT2TFModel.from_pretrained(tmp_path).config.width == 8


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"images": None}, "`images` must be"),
        ({"images": ["a.jpg", "b.jpg", "c.jpg"]}, "one for each of the 2 items"),
        ({"return_tensors": "np"}, "`return_tensors` must be 'pt'"),
        ({"text": ["Hi.", "..."]}, "no words"),
    ],
)
def test_invalid_argument_is_named(pipe, face, arguments, cause):
    with pytest.raises(FT2TFError, match=cause):
        pipe.processor(**{"text": TEXTS, "images": face, "voice": None} | arguments)

"""The `audio` preset's stages: teachers that align the transcripts in turn, then the streaming encoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from ft2tf.data.audio_store import AudioItem, AudioStore
from ft2tf.data.store import Item, PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.model.audio_encoder import CONFIG_TYPES, AudioEncoderConfig, FramePredictions
from ft2tf.speech.viterbi import find_alignment_path
from ft2tf.training.audio.encoder import TrainableAudioEncoder
from ft2tf.training.audio.examples import AudioExamples
from ft2tf.training.audio.labels import TeacherLabels
from ft2tf.training.audio.objectives import EncoderObjective, TeacherObjective
from ft2tf.training.audio.teacher import Teacher, TeacherConfig, WhisperFeatures, load_whisper_encoder
from ft2tf.training.loop import RuntimeOptions, fit_model
from ft2tf.training.run_directory import RunDirectory
from ft2tf.training.settings import Settings

TEACHER_LEARNING_RATE, TEACHER_EMA_DECAY = 1.5e-3, 0.995
PADDING_FRAMES = 20  # lengths are rounded up to a multiple of this, since a GPU plans its kernels for each shape
WHISPER_MODULE_NAMES = {
    "attention_norm": "self_attn_layer_norm",
    "projection": "self_attn.out_proj",
    "feedforward_norm": "final_layer_norm",
    "expansion": "fc1",
    "contraction": "fc2",
}


def build_audio_objective(
    encoder: TrainableAudioEncoder,
    data: PreparedData,
    split: tuple[Sequence[Item], Sequence[Item]],
    settings: Settings,
    directory: RunDirectory,
    runtime: RuntimeOptions,
) -> EncoderObjective:
    """Train the teachers, or resume them, and return the encoder's objective."""
    examples, validation = _build_examples(data, split)
    config, accelerator = encoder.config, runtime.accelerator
    examples.class_features = validation.class_features = examples.select_phone_classes(config.phone_count)
    encoder.set_phone_classes(examples.class_features)
    whisper = WhisperFeatures(config.teacher_encoder).to(accelerator.device)
    teacher_config = TeacherConfig(
        encoder=config.teacher_encoder, input_width=whisper.width, phone_count=config.phone_count
    )
    teacher_settings = replace(
        settings, steps=settings.teacher_steps, learning_rate=TEACHER_LEARNING_RATE, ema_decay=TEACHER_EMA_DECAY
    )
    transcribed = [item for item in examples.speech if item.text]
    for index in range(settings.teacher_rounds):
        accelerator.print(f"Teacher {index + 1} of {settings.teacher_rounds}: {len(examples.timelines)} transcripts.")
        stage = directory.get_teacher_directory(index)
        torch.manual_seed(settings.seed)
        objective = TeacherObjective(Teacher(teacher_config), whisper, examples, validation, config.breath_frames)
        fit_model(objective, teacher_settings, stage, runtime)
        teacher = torch.nn.Sequential(whisper, Teacher.from_pretrained(stage.model)).to(accelerator.device).eval()
        labels, is_last = TeacherLabels(stage.path / "labels"), index + 1 == settings.teacher_rounds
        items: list[Item | AudioItem] = [*examples.clips, *examples.speech] if is_last else [*transcribed]
        with torch.no_grad(), accelerator.autocast():
            for item in items[accelerator.process_index :: accelerator.num_processes]:
                if not labels.get_path(item.id).exists():
                    _label_item(teacher, item, examples, labels, accelerator.device)
        accelerator.wait_for_everyone()
        examples.set_targets(labels.read_timelines([item.id for item in transcribed]), labels if is_last else None)
    accelerator.print(f"Audio encoder: {len(examples.timelines)} transcripts.")
    return EncoderObjective(encoder, examples, validation)


def _build_examples(
    data: PreparedData, split: tuple[Sequence[Item], Sequence[Item]]
) -> tuple[AudioExamples, AudioExamples]:
    store = AudioStore(data.directory)
    training, validation = ([item for item in items if store.get_path(item.id).exists()] for items in split)
    if not training:
        raise FT2TFError(
            f"No training clip in {data.directory} has stored audio. "
            f"Add it, without tracking again, with: ft2tf prepare YOUR_CLIPS -o {data.directory}"
        )
    return AudioExamples(data, training, store.items), AudioExamples(data, validation, [])


def _label_item(
    teacher: torch.nn.Module,
    item: Item | AudioItem,
    examples: AudioExamples,
    labels: TeacherLabels,
    device: torch.device,
) -> None:
    samples = examples.read_samples(item, 0, item.frame_count + -item.frame_count % PADDING_FRAMES)
    outputs = teacher(torch.from_numpy(samples)[None].to(device))
    predictions, path = FramePredictions(*(values[0, : item.frame_count] for values in outputs)), None
    if words := examples.store.read_words(item.id):
        path = find_alignment_path(predictions.phone_logits.softmax(-1).cpu().numpy(), examples.class_features, words)
    labels.write_item(item.id, predictions, path)


@torch.no_grad()
def initialize_encoder(settings: Settings, directory: RunDirectory) -> TrainableAudioEncoder:
    """Load `settings.init_from`, or else copy the first layers of a Whisper encoder."""
    for name, value in settings.changes.items():
        if type(value) is not CONFIG_TYPES.get(name) and (type(value), CONFIG_TYPES.get(name)) != (int, float):
            fields = ", ".join(f"{field} ({kind.__name__})" for field, kind in CONFIG_TYPES.items())
            raise FT2TFError(f"--set {name}={value!r} does not match a field of AudioEncoderConfig: {fields}.")
    if settings.init_from:
        is_resumed = (directory.model / "config.json").exists()  # the source may have been removed since
        source = directory.model if is_resumed else settings.init_from
        return TrainableAudioEncoder.from_pretrained(source, **settings.changes)
    config = AudioEncoderConfig(**settings.changes)
    if not config.initial_weights:
        return TrainableAudioEncoder(config)
    whisper = load_whisper_encoder(config.initial_weights)
    config.width, config.head_count = whisper.config.d_model, whisper.config.encoder_attention_heads
    encoder = TrainableAudioEncoder(config)
    encoder.position.copy_(whisper.embed_positions.weight.mean(0))
    for target, source in (encoder.first_convolution, whisper.conv1), (encoder.second_convolution, whisper.conv2):
        target.linear.load_state_dict({"weight": source.weight.mT.flatten(1), "bias": source.bias})
    layer: Any
    for layer, source in zip(encoder.layers, whisper.layers, strict=False):
        query, key, value = source.self_attn.q_proj, source.self_attn.k_proj, source.self_attn.v_proj
        layer.query_key_value.weight.copy_(torch.cat([query.weight, key.weight, value.weight]))
        layer.query_key_value.bias.copy_(torch.cat([query.bias, torch.zeros_like(query.bias), value.bias]))
        for name, source_name in WHISPER_MODULE_NAMES.items():
            layer.get_submodule(name).load_state_dict(source.get_submodule(source_name).state_dict())
    return encoder

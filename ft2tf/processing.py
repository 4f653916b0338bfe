"""Text, audio and images to the model's input tensors."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Unpack

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import BatchFeature

from ft2tf.errors import FT2TFError
from ft2tf.face.reference import FaceReference, FaceSource, load_face
from ft2tf.hub import DEFAULT_DOWNLOAD_OPTIONS, DownloadOptions
from ft2tf.imports import import_lock
from ft2tf.media.pcm import AudioSource
from ft2tf.model.network import FT2TFNetwork
from ft2tf.model.presets import EMOTIONS
from ft2tf.model.visual import to_pixel_values
from ft2tf.options import EMPTY_TEXT_MESSAGE, GenerationKwargs, GenerationOptions, Text
from ft2tf.rendering.renderer import crop_reference_faces
from ft2tf.speech.audio_frontend import AudioFrontend
from ft2tf.speech.chunk import CONTEXT_FRAMES, SpeechChunk, join_with_context
from ft2tf.speech.frontends import SilentFrontend, SpeechFrontend, VoiceFrontend
from ft2tf.speech.transcription import Transcriber
from ft2tf.speech.voice import Voice
from ft2tf.text.articulation import get_phone_features
from ft2tf.text.encoders import EmotionEncoder, LanguageEncoder
from ft2tf.text.timeline import SILENCE
from ft2tf.threads import limit_to_one_thread

if TYPE_CHECKING:
    from ft2tf.model.modeling import FT2TFModel

PACKAGED_CHECKPOINT = Path(__file__).parent / "checkpoint"
VOICE_CACHE_SIZE = 4

type Face = FaceReference | FaceSource


class FT2TFProcessor[Model: FT2TFNetwork = Any]:
    """Makes the inputs of one checkpoint. Text encoders and voices load on first use. Threads may share it."""

    def __init__(self, model: Model, download_options: DownloadOptions = DEFAULT_DOWNLOAD_OPTIONS) -> None:
        """`model` supplies the config, the device, and the phone durations of silent text."""
        self.model, self.download_options = model, download_options
        self.transcriber = Transcriber(download_options)
        self._load_cached_voice = lru_cache(VOICE_CACHE_SIZE)(partial(Voice, download_options=download_options))
        self._voice_lock, self._encoder_lock = threading.Lock(), threading.Lock()  # so that each loads once

    @classmethod
    def from_pretrained(cls, model: str | Path | None = None, **hub_options: Any) -> FT2TFProcessor:
        """Load a Hub id or a directory; by default, the packaged checkpoint."""
        return cls(load_model(model, **hub_options), DownloadOptions.from_kwargs(hub_options))

    def save_pretrained(self: FT2TFProcessor[FT2TFModel], save_directory: str | Path) -> None:
        """A processor loads from its checkpoint, so this writes that, unless the directory already has one."""
        if not Path(save_directory, "config.json").exists():
            self.model.save_pretrained(save_directory)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the loaded encoders and voices, so that data loader workers can receive it."""
        return type(self), (self.model, self.download_options)

    def __call__(
        self,
        text: str | Sequence[str] | None = None,
        images: Face | Sequence[Face] | None = None,
        return_tensors: Literal["pt"] = "pt",
        padding: bool | Literal["longest"] = True,
        **options: Unpack[GenerationKwargs],
    ) -> BatchFeature:
        """Return the arguments of `FT2TFModel.forward`, for one text or a padded batch of them.

        `images` is one photo or clip, or one for each text. The options are the pipeline's, and set the timing.
        """
        texts = [text] if isinstance(text, str | None) else list(text)
        sources: list[Any] = list(images) if isinstance(images, list | tuple) else [images]
        if images is None or not texts or len(sources) not in (1, len(texts)):
            raise FT2TFError(f"`images` must be one face, or one for each of the {len(texts)} items of `text`.")
        if return_tensors != "pt" or padding not in (True, "longest"):
            raise FT2TFError(f"`return_tensors` must be 'pt' and `padding` True, got {return_tensors!r} and {padding}.")
        generation_options = GenerationOptions(**options)
        examples = [
            self.encode_speech(list(self.generate_chunks(each, generation_options)), generation_options.emotion)
            for each in texts
        ]
        crops = [crop_reference_faces(self.load_face(source), self.model.config) for source in sources]
        references = [to_pixel_values(each, self.model.device)[0] for each in crops] * (len(texts) // len(sources))
        return BatchFeature(_collate_examples(examples, references))

    def load_face(self, source: Face, face_index: int | None = None) -> FaceReference:
        if not isinstance(source, FaceReference):
            return load_face(source, face_index, self.download_options)
        if face_index is not None:
            raise FT2TFError("`face_index` cannot change a loaded face. Load its file again with `face_index`.")
        return source

    def generate_chunks(self, text: Text, options: GenerationOptions) -> Iterator[SpeechChunk]:
        """Check the text now, and return its speech lazily, from the front end that `options` select."""
        options.check_text(text)
        return _require_chunks(self._create_frontend(options).generate_chunks("" if text is None else text))

    @limit_to_one_thread()
    def encode_speech(self, chunks: Sequence[SpeechChunk], emotion: str | None) -> dict[str, Tensor]:
        """Return the speech arguments of `FT2TFModel.fuse` for consecutive chunks, as a batch of one."""
        inputs = {"articulation": join_with_context([chunk.articulation for chunk in chunks])}
        if self.model.config.language_encoder:
            inputs["word_states"] = join_with_context([self._encode_words(chunk) for chunk in chunks])
        if (emotion := chunks[-1].emotion or emotion) is not None:
            inputs["emotion_ids"] = np.array(EMOTIONS.index(emotion))
        elif sentence := chunks[-1].sentence:
            with self._encoder_lock:
                encoder = self.emotion_encoder
            inputs["sentence_embedding"] = encoder([sentence])[0]
        return {name: torch.from_numpy(value)[None].to(self.model.device) for name, value in inputs.items()}

    @cached_property
    def emotion_encoder(self) -> EmotionEncoder:
        return EmotionEncoder(self.model.config.emotion_encoder, self.model.device, self.download_options)

    @cached_property
    def _language_encoder(self) -> LanguageEncoder:
        config = self.model.config
        model_id = str(config.language_encoder)
        return LanguageEncoder(model_id, config.language_layers, self.model.device, self.download_options)

    def create_audio_frontend(self, audio: AudioSource, sample_rate: int | None, language: str | None) -> AudioFrontend:
        return AudioFrontend(audio, sample_rate, language, self.model.config, self.transcriber)

    def _create_frontend(self, options: GenerationOptions) -> SpeechFrontend:
        if options.audio is not None:
            return self.create_audio_frontend(options.audio, options.sample_rate, options.language)
        if options.voice is None:
            return SilentFrontend(self.model, options.language or "en", options.speed, options.script_reader)
        voice = self._load_voice(options.voice)
        language = options.language or voice.language
        return VoiceFrontend(voice, language, options.speed, options.seed, options.script_reader, self._load_voice)

    def _load_voice(self, name: str | Path) -> Voice:
        with self._voice_lock:
            return self._load_cached_voice(name)

    def _encode_words(self, chunk: SpeechChunk) -> np.ndarray:
        """Return float32 (C + T + C, D): the state of each frame's word, or zeros."""
        if not chunk.words:
            return np.zeros((len(chunk.word_indices), self.model.config.language_width), np.float32)
        with self._encoder_lock:
            encoder = self._language_encoder
        states = encoder([word.text for word in chunk.words])
        return np.pad(states, ((0, 1), (0, 0)))[chunk.word_indices]


def load_model(name: str | Path | None, **hub_options: Any) -> Any:
    with import_lock:
        from ft2tf.model.modeling import FT2TFModel  # the command line avoids this slow import

    return FT2TFModel.from_pretrained(name or PACKAGED_CHECKPOINT, **hub_options)


def _require_chunks(chunks: Iterable[SpeechChunk]) -> Iterator[SpeechChunk]:
    chunk = None
    for chunk in chunks:
        yield chunk
    if chunk is None:
        raise FT2TFError(EMPTY_TEXT_MESSAGE)


def _collate_examples(examples: Sequence[dict[str, Tensor]], references: list[Tensor]) -> dict[str, Any]:
    """Pad speech with silence on the right, and reference faces (K, 3, 96, 96) on the left."""
    batch: dict[str, Any] = {"context_frames": CONTEXT_FRAMES}
    for name, first in examples[0].items():
        values = [example[name] for example in examples]
        batch[name] = pad_sequence([value[0] for value in values], True) if first.ndim > 2 else torch.cat(values)
    masks = [torch.ones_like(example["articulation"][0, :, 0, 0], dtype=torch.long) for example in examples]
    input_mask = pad_sequence(masks, True)
    batch["articulation"][input_mask == 0] = batch["articulation"].new_tensor(get_phone_features(SILENCE))
    batch["attention_mask"] = input_mask[:, 2 * CONTEXT_FRAMES :]
    batch["pixel_values"] = pad_sequence(references, True, padding_side="left")
    masks = [faces.new_ones(len(faces), dtype=torch.long) for faces in references]
    return batch | {"reference_mask": pad_sequence(masks, True, padding_side="left")}

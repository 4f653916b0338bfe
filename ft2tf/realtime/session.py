"""A live avatar: text and audio in at any pace, and one frame out whenever the caller asks."""

import re
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

import numpy as np

from ft2tf.errors import FT2TFError
from ft2tf.face.reference import FaceReference
from ft2tf.media.frame_options import Background, Size, is_transparent
from ft2tf.media.pcm import check_sample_rate, check_samples
from ft2tf.options import GenerationOptions
from ft2tf.processing import FT2TFProcessor
from ft2tf.realtime.clip_loop import compute_loop_positions
from ft2tf.realtime.planner import FramePlanner
from ft2tf.realtime.scheduler import RenderScheduler
from ft2tf.realtime.span import SpanEncoder
from ft2tf.realtime.speech_queue import SpeechQueue, UtteranceEnd
from ft2tf.rendering.renderer import RendererFactory
from ft2tf.session import GenerationSession
from ft2tf.speech.audio_features import load_audio_encoder
from ft2tf.text.lexicon import LexiconSource
from ft2tf.units import FPS

DEFAULT_SAMPLE_RATE = 24_000
MAX_URGENT_FRAMES = 4  # a larger batch means overload, where more rendering threads would slow every session
FADE_SECONDS = 0.005  # after an interrupt, to prevent a click
CLOSED_MESSAGE = "The session is closed. Open another with `open_session`."

_scheduler = RenderScheduler()


class AvatarKwargs(TypedDict, total=False):
    emotion: str | None
    emotion_strength: float
    seed: int
    gestures: bool
    size: Size | None
    background: Background | None
    label: str | None  # drawn in a corner of each frame
    buffer_seconds: float  # by which audio that arrives in real time is delayed, so that it is rendered in batches


class SessionKwargs(AvatarKwargs, total=False):
    sample_rate: int
    voice: str | Path | None
    language: str | None
    speed: float
    lexicon: LexiconSource | None


@dataclass(frozen=True, eq=False)
class LiveFrame:
    """40 ms of a session. The caller may keep or modify its arrays."""

    image: np.ndarray  # uint8 (H, W, 3), RGB
    audio: np.ndarray  # float32 (sample_rate / 25,) in -1..1
    is_speaking: bool  # whether it plays pushed text or audio
    played_seconds: float  # of the current utterance, this frame included
    ends_utterance: bool  # true for the one silent frame after each flushed utterance


class LiveSession:
    """Every method may be called from any thread. An utterance is all that is pushed up to a `flush`."""

    def __init__(
        self,
        processor: FT2TFProcessor,
        renderers: RendererFactory,
        face: FaceReference,
        **options: Unpack[SessionKwargs],
    ) -> None:
        _check_options(options, face)
        arguments: dict[str, Any] = dict(options)
        self.sample_rate: int = arguments.pop("sample_rate", DEFAULT_SAMPLE_RATE)
        check_sample_rate(self.sample_rate)
        if self.sample_rate % FPS:
            raise FT2TFError(f"`sample_rate` must be a multiple of {FPS}, the frame rate, got {self.sample_rate}.")
        label, buffer_seconds = arguments.pop("label", None), arguments.pop("buffer_seconds", 0)
        generation_options = GenerationOptions(**arguments)
        _load_models(processor, generation_options)
        encoder = SpanEncoder(processor, generation_options.emotion, self.sample_rate)
        generation = GenerationSession(processor, renderers.get_renderer(face), generation_options, face)
        loop_positions = compute_loop_positions(face) if renderers.renders_offsets and not face.is_still else None
        self.width, self.height = generation_options.frame_size or face.get_frame(0).image.shape[1::-1]
        self._queue = SpeechQueue(encoder, generation_options, buffer_seconds)
        self._planner = FramePlanner(generation, self._queue, encoder, loop_positions, label)
        self._lock = threading.Lock()
        self._refill: Future[None] | None = None
        self._played_seconds = self._last_sample = self._fade_start = 0.0
        self._finalizer = weakref.finalize(self, self._queue.clear)  # ends the voice's thread if `close` is not called

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def push_text(self, text: str) -> None:
        """Queue a fragment of text. Each clause is spoken as soon as it is complete."""
        if not isinstance(text, str):
            raise TypeError(f"`text` must be a str, got {type(text).__name__}.")
        if re.search("[\ud800-\udfff]", text):
            raise FT2TFError("`text` must be valid Unicode, got a lone surrogate.")
        with self._lock_open_session():
            self._queue.push_text(text)

    def push_audio(self, samples: np.ndarray, sample_rate: int | None = None) -> None:
        """Queue a copy of float or int16 (n,) or (n, channels). By default, its sample rate is the session's."""
        sample_rate = self.sample_rate if sample_rate is None else sample_rate
        check_sample_rate(sample_rate)
        samples = check_samples(np.asarray(samples))
        with self._lock_open_session():
            self._queue.push_audio(samples[:, None] if samples.ndim == 1 else samples, int(sample_rate))

    def set_error_handler(self, handler: Callable[[str], object]) -> None:
        """`handler` gets the message for text that cannot be spoken, on another thread. By default it is logged."""
        self._queue.synthesizer.report_error = handler

    def flush(self) -> None:
        """Mark the utterance as complete, so that its end is spoken without waiting for more."""
        with self._lock_open_session():
            self._queue.end_utterance()

    def interrupt(self) -> float:
        """Drop all queued speech. Returns the seconds that were read of the current utterance; 0 if there is none."""
        with self._lock_open_session():
            self._queue.clear()
            self._planner.discard_speech()
            played_seconds, self._played_seconds, self._fade_start = self._played_seconds, 0.0, self._last_sample
        return played_seconds

    def read_frame(self) -> LiveFrame:
        """Return the next frame, of speech if any is ready. This never waits for input or for the clock."""
        with self._lock_open_session():
            batch, index, is_new = self._planner.pop_frame()
            audio, ends_utterance = batch.span.audio[index].copy(), isinstance(batch.segment, UtteranceEnd)
            if self._fade_start and not batch.is_speech:
                fade = np.linspace(self._fade_start, 0, round(FADE_SECONDS * self.sample_rate))
                audio[: len(fade)] = fade
            played_seconds = round(self._played_seconds + float(batch.span.durations[index]), 9)
            self._played_seconds = 0.0 if ends_utterance else played_seconds
            self._last_sample, self._fade_start = float(audio[-1]), 0.0
        if is_new:
            with _scheduler.slots if len(batch.span) > MAX_URGENT_FRAMES else nullcontext():
                self._planner.render_batch(batch)
        image = batch.images.result()[index]
        self._schedule_refill()
        return LiveFrame(image, audio, batch.is_speech, played_seconds, ends_utterance)

    def close(self) -> None:
        """Drop all queued speech and frames. Any later call but `close` raises FT2TFError."""
        with self._lock:
            self._finalizer()
            self._planner.discard_frames(0)

    @contextmanager
    def _lock_open_session(self) -> Iterator[None]:
        with self._lock:
            if not self._finalizer.alive:
                raise FT2TFError(CLOSED_MESSAGE)
            yield

    def _schedule_refill(self) -> None:
        if (refill := self._refill) and refill.done():
            self._refill = None
            refill.result()
        if self._refill is None and self._planner.needs_refill:
            with suppress(RuntimeError):  # the pool stops with the main thread; readers then render for themselves
                self._refill = _scheduler.submit_task(self._refill_frames, self._planner.planned_count / FPS)

    def _refill_frames(self) -> None:
        for _ in range(self._planner.batches_per_refill):
            with self._lock:
                batch = self._planner.plan_ahead() if self._finalizer.alive else None
            if batch is None:
                return
            self._planner.render_batch(batch)


def _check_options(options: SessionKwargs, face: FaceReference) -> None:
    if unknown := options.keys() - SessionKwargs.__optional_keys__:
        raise TypeError(f"open_session() got an unexpected keyword argument {min(unknown)!r}")
    if is_transparent(options.get("background")):
        raise FT2TFError("`background` cannot be transparent in a live session. Give a color or an image.")
    if not face.is_still and (options.get("size") is not None or options.get("background") is not None):
        raise FT2TFError("In a live session, `size` and `background` need a photo as the face, got a clip.")


def _load_models(processor: FT2TFProcessor, options: GenerationOptions) -> None:
    """Load now what the first utterance would wait for. Without a voice, that is expected to be audio."""
    load_audio_encoder()
    if options.voice is not None:
        processor.generate_chunks(iter(()), options)
        if options.emotion is None:
            _ = processor.emotion_encoder

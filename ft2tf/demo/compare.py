"""The Compare tab: a recording beside the video generated from its first frames and its transcript."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import gradio as gr
import numpy as np
from PIL import Image

from ft2tf.data.source import Source
from ft2tf.demo import example_clips, markup
from ft2tf.demo.checks import attribute_errors, validate_text, validate_upload
from ft2tf.demo.events import LIGHT_QUEUE
from ft2tf.demo.form import Form, Handler, Updates, add_endpoint
from ft2tf.demo.picker import CLIP_FORMATS, MediaKind, Picker, write_image_preview
from ft2tf.demo.results import ResultPanel
from ft2tf.demo.speech import explain_mismatch
from ft2tf.demo.storage import copy_to_storage, create_output_path
from ft2tf.errors import FT2TFError
from ft2tf.evaluation.comparison import Comparison, compare
from ft2tf.evaluation.metrics import METRICS
from ft2tf.evaluation.recording import MAX_SECONDS, check_clip, check_transcript
from ft2tf.evaluation.tables import NOT_MEASURED
from ft2tf.media.writer import write_video
from ft2tf.pipeline import FT2TFPipeline

INTRODUCTION = (
    f"Give a clip of someone speaking, up to {MAX_SECONDS} seconds long. The model sees only its first frames "
    "and its words, and never hears it. What it makes then plays beside the real thing."
)
BASELINE_NOTE = (
    "The frozen frame is a baseline that repeats the last frame given to the model. "
    "It often wins on PSNR and SSIM, which reward keeping still."
)
STEP_COUNT = 6  # that a comparison reports, at most
FIGURES = {  # titles and explanations, by attribute of `Comparison`
    "strip": (
        "Matching frames",
        "The real face above the generated one, where the lips move most. Similar mouths in a column are better.",
    ),
    "plot": ("The gap between the lips", "How far the mouth opens on each word. Curves that agree are better."),
    "attention": (
        "What the model attends to",
        "Above, the face is divided into cells, and the more orange a cell, the more attention it gets: from the "
        "emotion, from all the speech, and from single words. These maps are not scores. The packaged model moves the "
        "lips from the sounds, so its maps barely change between words, and need not mark the mouth. Below, if the "
        "model reuses a clip's mouths, a dark mark shows which reference frame supplies each output frame.",
    ),
}


class ClipReplacedError(Exception):
    """Stops a comparison whose clip the page no longer shows."""


@dataclass
class Selection:
    """The path of the clip that one visitor selected last, which a comparison in progress can read."""

    path: str | None = None

    def set_path(self, path: str | None) -> None:
        self.path = path


class CompareTab:
    def __init__(self, pipe: FT2TFPipeline, examples: Mapping[str, Source]) -> None:
        self._pipe, self._examples = pipe, examples
        self.form = form = Form("compare")
        gr.HTML(markup.render_note(INTRODUCTION))
        with gr.Row():
            with gr.Column(scale=2, min_width=300):
                example_button = gr.Button("Try an example", variant="primary")
                self._dataset_clip = gr.Dropdown(
                    list(examples), value=None, label="Or a clip of the data set", visible=bool(examples)
                )
                buttons = {"choose": "Upload a file", "clip": "Record a clip"}
                kind = MediaKind(CLIP_FORMATS, buttons, _write_clip_preview, max_seconds=MAX_SECONDS)
                self._clip = Picker(form, "clip", "Clip", kind)
                self._text = form.add_text(label="What is said", placeholder="Leave empty to have it transcribed")
                form.add_field("use_timing", gr.Checkbox(True, label="Tell the model when each sound is said"))
                compare_button = form.add_button("Compare")
            with gr.Column(scale=3, min_width=300):
                self._result = ResultPanel("pair", "Side by side", ["video"])
        with gr.Column(elem_id="figures"):
            self._figures = {name: _create_figure(name, *texts) for name, texts in FIGURES.items()}
        gr.HTML(markup.render_note(example_clips.CREDIT))
        self._words, self._metrics = gr.Textbox(label="Words", visible=False), gr.JSON(label="Metrics", visible=False)
        # What the page holds for an example and for the results, to tell when the clip is another one.
        self._example_file, self._compared_file = gr.File(visible=False), gr.File(visible=False)
        self._example_text = gr.Textbox(visible=False)
        self._bind_events(example_button, compare_button)

    def compare(self, clip: str | None, text: str | None = "", use_timing: bool = True) -> Updates:
        """Regenerate a clip of speech from its first frames and its transcript.

        Returns the side-by-side video, the words, the metrics, three images, and the page's table.
        """
        return self._compare_selection(clip, text, use_timing, Selection())

    def _bind_events(self, example_button: gr.Button, compare_button: gr.Button) -> None:
        form, clip, result = self.form, self._clip, self._result
        outputs = [*result.outputs, *self._figures.values(), self._compared_file]
        selection = form.fields["selection"] = gr.State(Selection())

        example = [self._example_file, self._example_text]
        load_outputs = [*clip.outputs, self._text, *example, self._dataset_clip]
        loads: list[tuple[Any, Handler, list[Any]]] = [
            (example_button.click, self._load_grid_clip, [selection]),
            # Unlike `input`, `select` does not fire when the list closes.
            (self._dataset_clip.select, self._load_dataset_clip, [self._dataset_clip, selection]),
        ]
        for trigger, handler, inputs in loads:
            load = form.bind_handler(trigger, handler, inputs, load_outputs, "clip", **LIGHT_QUEUE)
            loaded = form.require_success(load, "clip")(None, js=clip.change_script)
            loaded.success(None, js=f"() => document.getElementById('{compare_button.elem_id}').click()")

        # The visitor's own clip drops the example's name, and its words unless they were edited.
        script = """(clip, text, example, exampleText) => clip?.path === example?.path
            ? [createUpdate(), createUpdate()] : [text === exampleText ? '' : text, null]"""
        clip.change(None, [clip.file, self._text, *example], [self._text, self._dataset_clip], js=script)
        clip.accepted(Selection.set_path, [selection, clip.file], None, api_visibility="private", queue=False)

        triggers = [compare_button.click, self._text.submit]
        compared = form.bind_submission(
            triggers,
            self._compare_selection,
            [*outputs, self._words, self._metrics],
            result.video,
            trigger_mode="always_last",
        )
        # The server stops a comparison only between its steps, so the page also checks whose results it shows.
        script = (
            f"(clip, compared) => Array({len(outputs)}).fill(clip?.path === compared?.path ? createUpdate() : null)"
        )
        for trigger in (clip.change, compared.success):
            result.enable_downloads(trigger(None, [clip.file, self._compared_file], outputs, js=script).success)

        api_outputs = [*result.downloads, self._words, self._metrics, *self._figures.values(), result.notes]
        add_endpoint("compare", self.compare, form.get_inputs(self.compare), api_outputs)

    def _compare_selection(self, clip: str | None, text: str | None, use_timing: bool, selection: Selection) -> Updates:
        progress, initial_path, text = gr.Progress(), selection.path, validate_text(text)
        step_indices = count()

        def is_replaced() -> bool:
            return selection.path not in (initial_path, clip)  # the selection of `clip` may arrive after this call

        def report_step(step: str) -> None:
            if is_replaced():
                raise ClipReplacedError
            progress(next(step_indices) / STEP_COUNT, step)

        try:
            with attribute_errors("clip"):
                has_audio = check_clip(file := validate_upload(clip, "a clip of someone speaking"))
                with attribute_errors("text"):
                    check_transcript(file, text, has_audio, None)
                with explain_mismatch(clip, "clip"):
                    result = compare(self._pipe, file, text, use_timing=use_timing, progress=report_step)
            report_step("Writing the video")
        except ClipReplacedError, FT2TFError:
            if not is_replaced():
                raise
            return {}
        video = str(write_video(result.clips(), create_output_path("ft2tf-comparison.mp4")).path)
        updates: Updates = dict(zip(self._result.outputs, [video, _render_report(result), video], strict=True))
        updates |= {image: _save_image(getattr(result, name), name) for name, image in self._figures.items()}
        return updates | {self._words: result.text, self._metrics: result.metrics, self._compared_file: clip}

    def _load_grid_clip(self, selection: Selection) -> Updates:
        updates = self._select_example(example_clips.GRID_CLIP, example_clips.TRANSCRIPT, selection)
        return updates | {self._dataset_clip: None}

    def _load_dataset_clip(self, name: str | None, selection: Selection) -> Updates:
        if not isinstance(name, str):
            raise FT2TFError("Choose one clip from the list.")
        source = self._examples[name]
        try:
            return self._select_example(source.path, source.read_transcript() or "", selection)
        except FT2TFError as error:
            raise FT2TFError(str(error).replace(f"{source.path.parent}{os.sep}", "")) from error

    def _select_example(self, clip: Path, transcript: str, selection: Selection) -> Updates:
        copy = copy_to_storage(clip)
        updates = self._clip.select_file(copy)
        selection.set_path(str(copy))
        return updates | {self._example_file: str(copy), self._text: transcript, self._example_text: transcript}


def _write_clip_preview(file: Path) -> Path:
    check_clip(file)
    return write_image_preview(file)


def _create_figure(name: str, title: str, explanation: str) -> gr.Image:
    gr.HTML(f"<h3>{title}</h3>{markup.render_note(explanation)}")
    return gr.Image(label=name, show_label=False, interactive=False, buttons=[], elem_id=name, elem_classes="wide")


def _save_image(image: np.ndarray, name: str) -> Path:
    Image.fromarray(image).save(path := create_output_path(f"{name}.png"), compress_level=1)
    return path


def _render_report(result: Comparison) -> str:
    """One metric per row, to fit a phone's width."""
    rows = [
        [
            markup.render_term(metric.label, metric.explanation),
            *(_format_number(row[metric.label], metric.digits) for row in result.metrics),
        ]
        for metric in METRICS.values()
        if metric.label in result.metrics[0]
    ]
    scores = markup.render_table(["", *(str(row["Method"]) for row in result.metrics)], rows)
    return markup.render_quotation(result.text) + scores + markup.render_note(" ".join([*result.notes, BASELINE_NOTE]))


def _format_number(value: str | float | None, digits: int) -> str:
    return NOT_MEASURED if value is None else f"{value:.{digits}f}"

"""The Rate tab: one blind video at a time, with the paper's four questions."""

from typing import Any

import gradio as gr

from ft2tf.demo import markup
from ft2tf.demo.events import LIGHT_QUEUE
from ft2tf.demo.form import Form, Updates
from ft2tf.demo.ratings import CRITERIA, SCALE
from ft2tf.demo.storage import create_output_path
from ft2tf.demo.study import RatingSession, Study, write_blind_copy

QUESTIONS = (  # one for each of CRITERIA
    "Does the face change smoothly over time?",
    "Do the lips move in step with the sound?",
    "Is the facial expression natural and detailed?",
    "How good is the video overall?",
)
INTRODUCTION = (
    "Watch each video with the sound on, and answer four questions from 1 (worst) to 5 (best). The order is random, "
    "and you are not told what made each video. Only your answers and their time are saved."
)
CONFIRMATION_SCRIPT = """() => {
    if (document.querySelector('#rated video') && !confirm('End this session before its last video?'))
        throw new Error('Not confirmed.');
}"""
PARTICIPANT_KEY = "ft2tf-participant"  # in the browser's local storage, which outlasts the page and the server


class RateTab:
    def __init__(self, study: Study) -> None:
        self._study = study
        self.form = form = Form("rate")
        gr.HTML(markup.render_note(INTRODUCTION))
        self._start_button = gr.Button(f"Rate {len(study.videos)} videos", variant="primary")
        self._status = gr.HTML()
        form.add_message("session")
        with gr.Row(visible=False) as self._questions:
            with gr.Column(min_width=300):
                self._video = gr.Video(show_label=False, interactive=False, autoplay=True, buttons=[], elem_id="rated")
            with gr.Column(min_width=300):
                self._answers = [
                    form.add_field(f"answer{index}", gr.Radio(SCALE, label=text, elem_classes="scale"))
                    for index, text in enumerate(QUESTIONS)
                ]
                submit_button = form.add_button("Next")
        with gr.Accordion("Mean opinion scores", open=False, visible=False) as self._results:
            self._table = gr.HTML(elem_id="means")
        self._next_button = gr.Button("Next participant", visible=False, size="md")
        self._participant = gr.Textbox(visible=False)
        # How many videos were rated before the one shown, so that a repeated request is not counted twice.
        self._index = form.add_field("index", gr.Number(None, visible=False), self._status.change)

        self._outputs = [self._participant, self._index, self._start_button, self._next_button, self._status]
        self._outputs += [self._questions, self._video, *self._answers, self._results, self._table]
        started = form.bind_handler(self._start_button.click, self._start, [], self._outputs, "session", **LIGHT_QUEUE)
        confirmed = self._next_button.click(None, js=CONFIRMATION_SCRIPT)
        ended = form.bind_handler(confirmed.success, self._reset, [], self._outputs, "session", **LIGHT_QUEUE)
        script = f"participant => localStorage.setItem('{PARTICIPANT_KEY}', participant ?? '')"
        for event in (started, ended):
            event.success(None, self._participant, js=script)
        inputs = [self._participant, self._index, *self._answers]
        form.bind_handler(submit_button.click, self._submit_rating, inputs, self._outputs, **LIGHT_QUEUE)
        self._status.change(None, js="() => scrollToElement('rated')")

    def bind_restore(self, trigger: Any) -> None:
        """Resume this browser's session, once the page's inputs are restored."""
        script = f"(_, index) => [localStorage.getItem('{PARTICIPANT_KEY}'), index]"
        inputs = [self._participant, self._index]
        self.form.bind_handler(trigger, self._resume, inputs, self._outputs, "session", js=script, **LIGHT_QUEUE)

    def _start(self) -> Updates:
        return self._show_session(self._study.start_session(), None)

    def _resume(self, participant: str | None, index: int | None) -> Updates:
        return self._show_session(self._study.resume_session(participant), index) if participant else {}

    def _reset(self) -> Updates:
        hidden = [self._next_button, self._questions, self._results]
        updates = dict.fromkeys(self._outputs) | {component: gr.update(visible=False) for component in hidden}
        return updates | {self._start_button: gr.update(visible=True)}

    def _submit_rating(self, participant: str, index: int, *answers: int | None) -> Updates:
        session = self._study.submit_rating(participant, index, answers)
        updates = self._show_session(session, index)
        if not session.remaining:  # not on resuming, since the next participant may be the one who opens the page
            updates |= {self._results: gr.update(visible=True, open=False), self._table: self._render_means()}
        return updates

    def _show_session(self, session: RatingSession, shown_index: int | None) -> Updates:
        updates: Updates = {} if session.index == shown_index else dict.fromkeys(self._answers)
        updates |= {
            self._participant: session.participant,
            self._index: session.index,
            self._start_button: gr.update(visible=False),
            self._next_button: gr.update(visible=True, variant="secondary" if session.remaining else "primary"),
            self._questions: gr.update(visible=bool(session.remaining)),
        }
        if not session.remaining:
            return updates | {self._status: "<h3>Thank you. Your answers are saved.</h3>", self._video: None}
        return updates | {
            self._status: f"<h3>Video {session.index + 1} of {len(self._study.videos)}</h3>",
            self._video: write_blind_copy(session.remaining[0], create_output_path("video")),
        }

    def _render_means(self) -> str:
        means = self._study.compute_means()
        rows = [[row.method, *(f"{mean:.2f}" for mean in row.means), row.rating_count] for row in means]
        return markup.render_table(["Method", *CRITERIA, "Ratings"], rows)

"""One tab's named inputs, its error messages, and the events that call its handlers."""

import html
import inspect
import json
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import gradio as gr
from gradio.components import Component
from gradio.events import Dependency

from ft2tf.demo import markup
from ft2tf.demo.checks import FieldError, describe_error
from ft2tf.demo.events import HEAVY_QUEUE
from ft2tf.demo.limits import MAX_CHARACTERS

SUBMIT = "submit"  # the field of an error that belongs to no input
REQUEST_FAILED_MESSAGE = "The server did not take the request. It may be busy, or a value may be out of range."

type Updates = dict[Any, Any]  # by component
type Handler = Callable[..., Updates]


class Form:
    """A field's element id is `{name}-{field}`. A handler's parameters are named after the fields that it takes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.fields: dict[str, Component] = {}
        self.messages: dict[str, gr.HTML] = {}
        self.saved: list[Component] = []  # the components whose values survive a reload
        self.change_triggers: list[Any] = []

    def add_field[C: Component](self, field: str, component: C, change_trigger: Any = None) -> C:
        """Register an input. `change_trigger` replaces the `change` event, which an invisible component lacks."""
        component.elem_id = f"{self.name}-{field}"
        self.fields[field] = component
        self.saved.append(component)
        self.change_triggers.append(change_trigger or component.change)  # type: ignore[attr-defined]
        return component

    def add_message(self, field: str) -> gr.HTML:
        """Add the element that shows the errors of `field`."""
        self.messages[field] = gr.HTML(elem_id=f"{self.name}-{field}-message", elem_classes="collapsible")
        return self.messages[field]

    def add_text(self, value: str = "", **options: Any) -> gr.Textbox:
        """Add the field `text`, with a counter. It has no `max_length`, which would truncate a pasted text."""
        with gr.Column(elem_classes="field"):
            text = self.add_field("text", gr.Textbox(value, max_lines=6, elem_classes="counted-text", **options))
            counter = gr.HTML(markup.render_counter(len(value), MAX_CHARACTERS), elem_id=f"{self.name}-counter")
            self.add_message("text")
        text.change(None, text, counter, js=f"text => renderCounter(text, {MAX_CHARACTERS})")
        return text

    def add_button(self, label: str) -> gr.Button:
        with gr.Column(elem_classes="field"):
            button = gr.Button(label, variant="primary", elem_id=f"{self.name}-{SUBMIT}")
            self.add_message(SUBMIT)
        return button

    def disable_while_set(self, trigger: Any, fields: Sequence[str], file_fields: Sequence[str]) -> None:
        """On `trigger`, disable `fields` if any of `file_fields` has a file, and otherwise enable them."""
        script = f"(...files) => Array({len(fields)}).fill(createUpdate({{ interactive: !files.some(Boolean) }}))"
        trigger(None, [self.fields[name] for name in file_fields], [self.fields[name] for name in fields], js=script)

    def get_inputs(self, handler: Handler) -> list[Component]:
        return [self.fields[name] for name in inspect.signature(handler).parameters]

    def bind_handler(
        self,
        trigger: Any,
        handler: Handler,
        inputs: Sequence[Component],
        outputs: Sequence[Any],
        field: str = SUBMIT,
        **options: Any,
    ) -> Dependency:
        """Call `handler` from the page. An error leaves `outputs` unchanged, and shows at its field or at `field`."""

        def call_handler(*values: Any) -> Updates:
            cleared = dict.fromkeys(messages, "")
            try:
                return cleared | handler(*values)
            except Exception as error:
                message = self.messages.get(error.field) if isinstance(error, FieldError) else None
                return cleared | {
                    message if message in cleared else messages[0]: markup.render_error(describe_error(error))
                }

        # A submission replaces every message, and an event of one field only that field's.
        messages = [self.messages[field], *(m for name, m in self.messages.items() if field == SUBMIT != name)]
        event = trigger(call_handler, inputs, [*messages, *outputs], **options | {"api_visibility": "private"})
        event.failure(None, None, messages[0], js=f"() => renderMessage({json.dumps(REQUEST_FAILED_MESSAGE)})")
        event.success(None, js="() => { requestAnimationFrame(scrollToMessage) }")
        return event

    def require_success(self, event: Dependency, field: str) -> Any:
        """Return a trigger that follows an event of `field` unless its handler reported an error."""
        script = "message => { if (message) throw new Error('The handler failed.') }"
        return event.success(None, self.messages[field], js=script).success

    def bind_submission(
        self, triggers: Sequence[Any], handler: Handler, outputs: Sequence[Any], video: gr.Video, **options: Any
    ) -> Dependency:
        """Call `handler` with its fields once the uploads in progress have finished, and show progress on `video`."""
        is_ready = gr.on(triggers, None, js=f"() => waitForPickers('{self.name}')")
        is_ready.success(None, js=f"() => scrollToElement('{video.elem_id}')")
        inputs = self.get_inputs(handler)
        return self.bind_handler(
            is_ready.success, handler, inputs, outputs, show_progress_on=video, **HEAVY_QUEUE, **options
        )


def add_endpoint(name: str, handler: Handler, inputs: Sequence[Component], outputs: Sequence[Component]) -> None:
    """Expose `handler` in the API, which returns the values of `outputs` and reports an error as an exception."""

    @wraps(handler)  # the API takes its parameters' names and defaults from the signature
    def call_handler(*values: Any) -> Updates:
        try:
            updates = handler(*values)
        except Exception as error:
            raise gr.Error(html.escape(describe_error(error), quote=False), print_exception=False) from None
        return {component: updates[component] for component in outputs}

    gr.Button(visible=False).click(call_handler, inputs, outputs, api_name=name, **HEAVY_QUEUE)


def persist_inputs(page: gr.Blocks, forms: Sequence[Form]) -> Dependency:
    """Keep the forms' inputs in the browser. Returns the event that restores them when the page loads."""
    components = [component for form in forms for component in form.saved]
    ids = json.dumps([component.elem_id for component in components])
    triggers = [trigger for form in forms for trigger in form.change_triggers]
    gr.on(triggers, None, components, js=f"(...values) => saveInputs({ids}, values)")
    return page.load(None, None, components, js=f"() => restoreInputs({ids})")

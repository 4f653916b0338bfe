"""The page and its server."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gradio as gr
from starlette.middleware import Middleware

from ft2tf.data.source import Source
from ft2tf.demo import limits, markup
from ft2tf.demo.compare import CompareTab
from ft2tf.demo.dub import DubTab
from ft2tf.demo.form import persist_inputs
from ft2tf.demo.middleware import RequestLimitMiddleware
from ft2tf.demo.rate import RateTab
from ft2tf.demo.speak import SpeakTab
from ft2tf.demo.storage import run_periodic_cleanup, use_private_storage
from ft2tf.demo.study import Study
from ft2tf.errors import FT2TFError
from ft2tf.pipeline import FT2TFPipeline

ASSET_DIRECTORY = Path(__file__).parent / "static"
TITLE = "FT2TF: text to talking face"
HEADER = "<h1>FT2TF</h1><p>Type a sentence, give a face, and watch that face say it.</p>"
FOOTER = (
    "Use only faces that you have permission to use. Uploads and results are deleted after about "
    f"{limits.FILE_LIFETIME_SECONDS // 60} minutes. The photo of Grace Hopper is in the public domain."
)

# Gradio serves these fonts itself, so the page makes no requests to other hosts.
THEME = gr.themes.Base(
    primary_hue="indigo",
    secondary_hue="indigo",
    neutral_hue="slate",
    radius_size="lg",
    font=[gr.themes.LocalFont("IBM Plex Sans", weights=(400, 700)), "system-ui", "sans-serif"],
).set(
    body_background_fill="*neutral_50",
    block_background_fill="white",
    block_background_fill_dark="*neutral_800",
    button_primary_background_fill="*primary_600",
    button_primary_background_fill_hover="*primary_700",
    block_title_text_color="*neutral_600",
    body_text_color_subdued="*neutral_500",
    button_secondary_background_fill="*neutral_200",
    button_secondary_background_fill_dark="*neutral_700",
    button_secondary_background_fill_hover_dark="*neutral_600",
    checkbox_border_color_dark="*neutral_400",
    input_placeholder_color_dark="*neutral_400",
    button_secondary_text_color="*neutral_800",
)


@contextmanager
def serve_demo(
    pipe: FT2TFPipeline,
    *,
    examples: Mapping[str, Source] | None = None,
    study: Study | None = None,
    host: str | None = None,
    port: int | None = None,
) -> Iterator[str]:
    """Serve the demo for the duration of the block, and yield its address.

    With no `host`, Gradio listens on loopback, or on the address that a Space gives it.
    """
    with use_private_storage():
        page = _build_page(pipe, examples or {}, study)
        try:
            with run_periodic_cleanup(page.temp_file_sets):
                yield _launch_server(page, host, port)
        finally:
            page.close(verbose=False)


def _build_page(pipe: FT2TFPipeline, examples: Mapping[str, Source], study: Study | None) -> gr.Blocks:
    with gr.Blocks(title=TITLE, analytics_enabled=False) as page:
        gr.HTML(HEADER, elem_id="header")
        with gr.Tabs() as tab_bar:
            with gr.Tab("Speak", id="Speak"):
                speak = SpeakTab(pipe)
            with gr.Tab("Dub", id="Dub"):
                dub = DubTab(pipe)
            with gr.Tab("Compare", id="Compare"):
                forms = [speak.form, dub.form, CompareTab(pipe, examples).form]
            if study is not None:
                with gr.Tab("Rate", id="Rate"):
                    rate = RateTab(study)
                forms.append(rate.form)
        gr.HTML(markup.render_note(FOOTER), elem_id="footer")

        restored = persist_inputs(page, forms).success
        speak.bind_restore(restored)
        dub.bind_restore(restored)
        if study is not None:
            rate.bind_restore(restored)
        _persist_selected_tab(tab_bar, restored)
    return page.queue(max_size=limits.MAX_QUEUE_SIZE, api_open=False)


def _persist_selected_tab(tab_bar: gr.Tabs, restored: Any) -> None:
    for tab in tab_bar.children:
        if isinstance(tab, gr.Tab):
            tab.select(None, js=f"() => saveInputs(['tab'], ['{tab.id}'])")
    script = "() => createUpdate(sessionStorage.tab && { selected: JSON.parse(sessionStorage.tab) })"
    restored(None, None, tab_bar, js=script)


def _launch_server(page: gr.Blocks, host: str | None, port: int | None) -> str:
    try:
        _, address, _ = page.launch(
            server_name=host,
            server_port=port,
            share=False,
            prevent_thread_lock=True,
            quiet=True,
            max_file_size=f"{limits.MAX_UPLOAD_MB}mb",
            app_kwargs={"middleware": [Middleware(RequestLimitMiddleware)]},
            state_session_capacity=limits.MAX_SESSIONS,
            enable_monitoring=False,
            run_history=False,
            ssr_mode=False,
            footer_links=["api", "settings"],
            theme=THEME,
            css_paths=ASSET_DIRECTORY / "page.css",
            head="".join(
                f"<script>{path.read_text('utf-8')}</script>" for path in sorted(ASSET_DIRECTORY.glob("*.js"))
            ),
        )
    except (OSError, OverflowError) as error:
        raise FT2TFError("Cannot listen on that address and port. Choose another --port or --host.") from error
    return address

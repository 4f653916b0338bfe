"""A tab's video, with its notes and its download buttons."""

from collections.abc import Sequence
from typing import Any

import gradio as gr
from gradio.events import Dependency

BUTTON_OPTIONS: dict[str, Any] = {"size": "md", "min_width": 150, "interactive": False}


class ResultPanel:
    """`downloads` has a button for each of `download_names`. More can be added to `button_row`."""

    def __init__(self, element_id: str, label: str, download_names: Sequence[str]) -> None:
        self.video = gr.Video(
            label=label,
            show_label=False,
            interactive=False,
            autoplay=True,
            buttons=[],
            elem_id=element_id,
            elem_classes="result",
        )
        with gr.Row(elem_classes="downloads") as self.button_row:
            self.downloads = [gr.DownloadButton(f"Download {name}", **BUTTON_OPTIONS) for name in download_names]
        self.notes = gr.HTML(label="Notes", elem_id=f"{element_id}-notes", elem_classes="collapsible")
        self.outputs = [self.video, self.notes, *self.downloads]

    def enable_downloads(self, trigger: Any) -> Dependency:
        """Enable each button that has a file, and disable the others."""
        script = "(...files) => files.map(file => createUpdate({ interactive: !!file }))"
        return trigger(None, self.downloads, self.downloads, js=script)

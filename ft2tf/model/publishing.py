"""Saving a checkpoint with its card, and pushing both to the Hub."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, HfApi
from huggingface_hub.errors import HfHubHTTPError
from safetensors import SafetensorError

from ft2tf.errors import FT2TFError, summarize_error
from ft2tf.model.card import GENERATED_CARD_MARKER, generate_card
from ft2tf.model.loading import StrictModel

CARD_FILE, WEIGHT_FILES = "README.md", "model*.safetensors"
AUTH_ERROR_STATUSES = (401, 403)


class PublishableModel(StrictModel):
    """The inherited `push_to_hub` would replace our card with an empty template."""

    def save_pretrained(self, save_directory: str | Path, **options: Any) -> None:  # type: ignore[override]
        """Write config.json, model.safetensors and a card. A README.md that someone else wrote is kept."""
        if options.get("push_to_hub"):
            raise FT2TFError("save_pretrained only saves. Call push_to_hub to upload the model with its card.")
        directory = Path(save_directory)
        card = directory / CARD_FILE
        try:
            directory.mkdir(parents=True, exist_ok=True)  # transformers only logs a failure here
            modes = {weights: weights.stat().st_mode for weights in directory.glob(WEIGHT_FILES)}
            super().save_pretrained(directory, **options)
            if not options.get("is_main_process", True):
                return
            for weights in directory.glob(WEIGHT_FILES):  # safetensors lets only the owner read its files
                weights.chmod(modes.get(weights) or (directory / "config.json").stat().st_mode)
            if not card.exists() or GENERATED_CARD_MARKER.encode() in card.read_bytes():
                card.write_text(generate_card(self), encoding="utf-8")
        except (OSError, SafetensorError) as error:
            raise FT2TFError(f"Cannot save the model in {directory} ({error}). Choose another directory.") from error

    def push_to_hub(  # type: ignore[override]
        self,
        repo_id: str,
        *,
        card: str | Path | None = None,
        private: bool | None = None,
        token: str | bool | None = None,
        revision: str | None = None,
        create_pr: bool = False,
        commit_message: str = "Upload an FT2TF checkpoint",
        commit_description: str | None = None,
    ) -> CommitInfo:
        """Upload the checkpoint and its card in one commit. `card` is a Markdown file to use in place of ours.

        The repository, and the branch `revision`, are created if they are missing.
        """
        if card is not None and not Path(card).is_file():
            raise FT2TFError(f"The card {card} does not exist. Name a Markdown file, or leave it out.")
        hub = HfApi(token=token)
        with tempfile.TemporaryDirectory() as directory, _translate_push_errors(repo_id):
            self.save_pretrained(directory)
            repo_id = hub.create_repo(repo_id, private=private, exist_ok=True).repo_id
            Path(directory, CARD_FILE).write_bytes(
                Path(card).read_bytes() if card else generate_card(self, repo_id).encode()
            )
            if revision is not None and not create_pr and not revision.startswith("refs/pr/"):
                hub.create_branch(repo_id, branch=revision, exist_ok=True)
            return hub.upload_folder(
                repo_id=repo_id,
                folder_path=directory,
                revision=revision,
                create_pr=create_pr,
                commit_message=commit_message,
                commit_description=commit_description,
            )


@contextmanager
def _translate_push_errors(repo_id: str) -> Iterator[None]:
    try:
        yield
    except FT2TFError:
        raise
    except Exception as error:  # the client raises its own, its HTTP library's and the system's errors
        if isinstance(error, HfHubHTTPError) and error.response.status_code in AUTH_ERROR_STATUSES:
            cause = "the Hub refused. Run `hf auth login` with a token that may write to it."
        else:
            cause = f"{summarize_error(error)}. Check the name and the connection."
        raise FT2TFError(f"Cannot push to {repo_id}: {cause}") from error

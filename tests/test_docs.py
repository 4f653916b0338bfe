import re
import shlex
import shutil
from pathlib import Path

import pytest

from ft2tf.cli import main
from ft2tf.options import GenerationOptions

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def find_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def photo_directory(portrait, tmp_path, monkeypatch):
    shutil.copy(portrait, tmp_path / "me.jpg")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/scripts.md"])
def test_the_python_examples_run(page, photo_directory):
    for example in find_code_blocks(page, "python"):
        exec(example, {})
    assert (photo_directory / "hello.mp4").stat().st_size > 10_000


def test_the_readmes_say_command_runs(photo_directory):
    (line,) = (
        line for block in find_code_blocks("README.md", "sh") for line in block.splitlines() if "ft2tf say" in line
    )
    assert main(shlex.split(line, comments=True)[1:]) == 0
    assert (photo_directory / "hello.mp4").stat().st_size > 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_processor_example_runs(pipe, photo_directory, capsys):
    pipe.save_pretrained(photo_directory / "run/model")
    (example,) = (block for block in find_code_blocks("docs/hub.md", "python") if "AutoProcessor" in block)
    exec(example, {})
    assert re.match(r"torch.Size\(\[2, \d+, 67, 3\]\)", capsys.readouterr().out)


def test_the_ssml_and_lexicon_examples_are_spoken(pipe, tmp_path):
    (lexicon := tmp_path / "names.csv").write_text(*find_code_blocks("docs/scripts.md", "csv"), "utf-8")
    options = GenerationOptions(voice=None, ssml=True, lexicon=lexicon)
    chunks = pipe.processor.generate_chunks(*find_code_blocks("docs/scripts.md", "xml"), options)
    assert "Consortium" in [word.text for chunk in chunks for word in chunk.words]

import pytest

from ft2tf.errors import FT2TFError
from ft2tf.text.files import MAX_TEXT_FILE_BYTES, read_text


@pytest.mark.parametrize(
    ("bom", "encoding"), [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be")]
)
@pytest.mark.parametrize("text", ["", "Café", "It’s “fine” – for €5.\nДобрый день. 你好\n"])
def test_unicode_files_are_decoded(tmp_path, bom, encoding, text):
    (tmp_path / "script.txt").write_bytes((bom + text).replace("\n", "\r\n").encode(encoding))
    assert read_text(tmp_path / "script.txt") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Добрый день, рады вас видеть.", "cp1251"),
        ("Dobrý večer, děkuji.", "cp1250"),
        ("It’s a café.", "cp1252"),
        ("你好，很高兴见到你。", "gbk"),
        ("Hello.", "utf-16-le"),
        ("Привет", "utf-16-le"),
        ("Hello.", "utf-32"),
    ],
)
def test_other_encodings_are_rejected(tmp_path, text, encoding):
    (tmp_path / "script.txt").write_bytes(text.encode(encoding))
    with pytest.raises(FT2TFError, match=r"script\.txt .* Save it as plain text in UTF-8"):
        read_text(tmp_path / "script.txt")


def test_binary_oversized_and_missing_files_are_rejected(tmp_path):
    (tmp_path / "binary").write_bytes(bytes(range(128)) * 9)
    (tmp_path / "oversized").write_bytes(b"a" * (MAX_TEXT_FILE_BYTES + 1))
    for name, message in {"binary": "not a text file", "oversized": "larger than", "missing": "Could not read"}.items():
        with pytest.raises(FT2TFError, match=message):
            read_text(tmp_path / name)

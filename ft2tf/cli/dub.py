"""Give a video new speech."""

import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import reduce

from ft2tf.cli.arguments import add_model_arguments, add_script_arguments
from ft2tf.cli.startup import load_pipeline

TIME = re.compile(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)")
PROGRESS_FORMAT = "Dubbing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("video", help="the video to dub")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .mp4, .mov or .webm to write")
    speech_group = parser.add_mutually_exclusive_group(required=True)
    speech_group.add_argument("--audio", metavar="FILE", help="speech in any language")
    speech_group.add_argument("--text", help="what to say")
    speech_group.add_argument("--text-file", metavar="FILE", help="read the text from this file")
    speech_group.add_argument("--subtitles-file", metavar="FILE", help="SRT or WebVTT; each cue is fitted to its time")
    parser.add_argument("--start", type=parse_time, metavar="S", help="of the span to replace, as 75.5 or 1:15.5")
    parser.add_argument("--end", type=parse_time, metavar="S", help="of that span (default: the video's end)")
    parser.add_argument(
        "--face-index", type=int, metavar="N", help="counted from the left, from 0, at --start (default: the largest)"
    )
    parser.add_argument("--voice", metavar="NAME", help="a Piper voice, such as en_US-john-medium, or its .onnx file")
    parser.add_argument("--speed", type=float, default=1.0, metavar="X", help="of the voice, from 0.5 to 2")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="varies the voice")
    add_script_arguments(parser)
    parser.add_argument("--codec", help="h264, hevc, prores, lossless or vp9 (default: by the source and the output)")
    parser.add_argument("--label", metavar="TEXT", help="draw this in a corner of every frame")
    add_model_arguments(parser)


def parse_time(text: str) -> float:
    if not TIME.fullmatch(text):
        raise ArgumentTypeError(f"expected seconds or [hours:]minutes:seconds, got {text!r}")
    return reduce(lambda total, part: 60 * total + float(part), text.split(":"), 0.0)


def run(arguments: Namespace) -> None:
    from tqdm import tqdm

    from ft2tf.dubbing.options import DubKwargs, DubOptions
    from ft2tf.dubbing.source import SourceVideo
    from ft2tf.dubbing.span import Span
    from ft2tf.media.codecs import OPAQUE_FORMATS
    from ft2tf.media.output import check_output
    from ft2tf.text.files import read_text

    options = DubKwargs()
    for name in DubKwargs.__annotations__:
        if (value := getattr(arguments, name, None)) is not None:
            options[name] = value  # type: ignore[literal-required]
    if arguments.text_file is not None:
        options["text"] = read_text(arguments.text_file)
        options["ssml"] = arguments.ssml or arguments.text_file.lower().endswith(".ssml")
    # These checks take a moment, and loading the model takes seconds.
    inputs = [arguments.video, *DubOptions(**options).get_input_paths(), *filter(None, [arguments.text_file])]
    check_output(arguments.output, inputs, OPAQUE_FORMATS)
    Span.from_times(arguments.start, arguments.end, SourceVideo(arguments.video).duration)

    import ft2tf.face.interpreters  # noqa: F401 - silences LiteRT only if imported before a second thread starts

    pipe = load_pipeline(arguments)
    with tqdm(total=1, bar_format=PROGRESS_FORMAT, leave=False, disable=None) as bar:
        options["progress"] = lambda fraction: bar.update(fraction - bar.n)
        result = pipe.dub(arguments.video, path=arguments.output, **options)
    for note in result.describe_notes():
        print(f"ft2tf: {note}", file=sys.stderr)
    print(f"Wrote {result.path} ({result.duration:.1f} s).")

"""Show a recording beside the video that the model generates from its first frames and its words."""

from argparse import ArgumentParser, Namespace

from ft2tf.cli.arguments import add_model_arguments, add_timing_argument
from ft2tf.cli.startup import load_pipeline


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("clip", help="a video of someone speaking, of at most 30 seconds")
    parser.add_argument("--text", help="what is said (default: transcribe it)")
    parser.add_argument("--language", metavar="CODE", help="such as es or de (default: detect it)")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the mp4 to write")
    parser.add_argument("--figures", metavar="DIRECTORY", help="also write strip.png, plot.png and attention.png there")
    add_timing_argument(parser)
    add_model_arguments(parser)


def run(arguments: Namespace) -> None:
    from ft2tf.evaluation.files import check_output_directory, save_image
    from ft2tf.evaluation.recording import check_clip, check_transcript
    from ft2tf.media.output import check_output

    check_transcript(arguments.clip, (arguments.text or "").strip(), check_clip(arguments.clip), arguments.language)
    check_output(arguments.output, [arguments.clip])
    directory = arguments.figures and check_output_directory(arguments.figures)

    pipe = load_pipeline(arguments)

    from tqdm import tqdm

    from ft2tf.evaluation.comparison import compare
    from ft2tf.evaluation.tables import format_table
    from ft2tf.media.writer import write_video

    with tqdm(bar_format="{desc}", leave=False, disable=None) as progress:
        use_timing = arguments.timing == "recording"
        result = compare(
            pipe,
            arguments.clip,
            arguments.text,
            language=arguments.language,
            use_timing=use_timing,
            progress=progress.set_description_str,
        )
        written = write_video(result.clips(), arguments.output)
    if directory:
        for name in ("strip", "plot", "attention"):
            save_image(getattr(result, name), directory / f"{name}.png")
    print(
        f"Words: {result.text}", *result.notes, "", format_table(result.metrics), "", f"Wrote {written.path}.", sep="\n"
    )

"""Make a video of a face saying a text, or speaking a recording."""

from argparse import ArgumentParser, Namespace

from ft2tf.cli.arguments import add_video_arguments
from ft2tf.cli.startup import load_pipeline


def add_arguments(parser: ArgumentParser) -> None:
    text_group = parser.add_mutually_exclusive_group()
    text_group.add_argument("text", nargs="?", help="what to say")
    text_group.add_argument("--text-file", metavar="FILE", help="read the text from this file")
    parser.add_argument("--face", required=True, metavar="FILE", help="a photo or a clip")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the .mp4, .webm, .mov or .gif to write")
    parser.add_argument("--subtitles", metavar="FILE", help="also write this .srt or .vtt file")
    add_video_arguments(parser)


def run(arguments: Namespace) -> None:
    from ft2tf.cli.job import Job

    job = Job.from_settings(vars(arguments))
    job.check_settings()
    face = job.load_face()

    from tqdm import tqdm

    pipe = load_pipeline(arguments)
    with tqdm(bar_format="Made {n:.0f} s of video in {elapsed}", leave=False, disable=None) as bar:
        result = job.write_outputs(pipe, face, lambda seconds: bar.update(seconds - bar.n))
    print(f"Wrote {' and '.join(map(str, job.get_output_paths()))} ({result.duration:.1f} s).")

"""Score a model on prepared clips, beside a frozen frame and the wrong words."""

from argparse import ArgumentParser, Namespace

from ft2tf.cli.arguments import add_model_arguments, add_timing_argument
from ft2tf.cli.startup import load_pipeline
from ft2tf.errors import FT2TFError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("data", metavar="PREPARED", help="a directory made by ft2tf prepare")
    parser.add_argument("-o", "--output", default="report", metavar="DIRECTORY", help="default: %(default)s")
    splits = ("test", "validation", "train", "all")
    parser.add_argument("--split", choices=splits, help="default: test if there is one, or else all")
    parser.add_argument("--limit", type=int, metavar="N", help="score at most N evenly spaced clips of each corpus")
    parser.add_argument(
        "--frames", type=int, metavar="N", help="score N frames of each clip; the paper uses 15 (default: up to 750)"
    )
    add_timing_argument(parser)
    parser.add_argument(
        "--arcface", metavar="FILE_OR_HUB_ID", help="an ONNX ArcFace model for CSIM: a file, or OWNER/REPO[/FILE]"
    )
    parser.add_argument("--dinov2", action="store_true", help="add a Fréchet distance on DINOv2 features")
    parser.add_argument("--no-networks", action="store_true", help="skip LPIPS, FID and CSIM, which are slow")
    add_model_arguments(parser)


def run(arguments: Namespace) -> None:
    from ft2tf.data.store import PreparedData
    from ft2tf.evaluation.files import check_output_directory
    from ft2tf.evaluation.selection import MAX_SCORED_FRAMES, MIN_SCORED_FRAMES, select_clips

    max_frames = MAX_SCORED_FRAMES if arguments.frames is None else arguments.frames
    if not MIN_SCORED_FRAMES <= max_frames <= MAX_SCORED_FRAMES:
        raise FT2TFError(f"--frames must be between {MIN_SCORED_FRAMES} and {MAX_SCORED_FRAMES}, got {max_frames}.")
    if arguments.no_networks and (arguments.arcface or arguments.dinov2):
        raise FT2TFError("--no-networks cannot be combined with --arcface or --dinov2.")
    data = PreparedData(arguments.data)
    selection = select_clips(data, arguments.split, arguments.limit)
    directory = check_output_directory(arguments.output)

    pipe = load_pipeline(arguments)

    from ft2tf.evaluation.evaluator import evaluate
    from ft2tf.evaluation.networks import MetricNetworks
    from ft2tf.evaluation.report import format_summary, write_report

    if arguments.no_networks:
        networks = MetricNetworks.create_disabled()
    else:
        networks = MetricNetworks.load(
            pipe.model.device, pipe.processor.download_options, arguments.arcface, arguments.dinov2
        )
    use_timing = arguments.timing == "recording"
    result = evaluate(pipe, data, selection, use_timing=use_timing, max_frames=max_frames, networks=networks)
    page = write_report(result, directory, arguments.model or "the checkpoint in the package", arguments.data)
    print(f"{format_summary(result)}\n\nWrote {page} and {directory / 'results.json'}.")

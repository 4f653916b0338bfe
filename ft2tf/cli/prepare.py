"""Turn directories of clips and stills into training data."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from ft2tf.model.presets import PRESETS, parse_change


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a directory, one file, or another prepared directory to merge")
    add("-o", "--output", default="prepared", help="the directory to add to (default: %(default)s)")
    add("--preset", choices=PRESETS, default="live", help="whose text features to cache (default: %(default)s)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change a text encoder, as in training")
    add(
        "--frames",
        type=_parse_frame_range,
        metavar="MIN-MAX",
        help="add only clips with this frame count; the paper has 30-35",
    )
    add(
        "--shard",
        type=_parse_shard,
        default=(1, 1),
        metavar="I/N",
        help="prepare only the I-th of N parts, counted from 1",
    )
    add("--language", help="of all speech, such as de (default: detected for each clip)")
    add("--geometry-only", action="store_true", help="store these sources' landmarks, but none of their pixels")
    add("--workers", type=_parse_worker_count, metavar="N", help="default: one for each core")
    add("--device", help="for the text encoders: auto, cpu, cuda or mps (default: auto for paper, else cpu)")


def run(arguments: Namespace) -> None:
    from ft2tf.data.audio_store import AudioStore
    from ft2tf.data.preparation import prepare_data
    from ft2tf.model.configuration import FT2TFConfig

    config = FT2TFConfig.from_preset(arguments.preset, **dict(map(parse_change, arguments.set)))
    options = {name: getattr(arguments, name) for name in ("language", "frames", "shard", "workers", "device")}
    data = prepare_data(arguments.sources, arguments.output, config, keep_images=not arguments.geometry_only, **options)
    still_count = sum(item.is_still for item in data.items)
    print(f"{data.directory} holds {len(data.items) - still_count} clips and {still_count} stills.")
    if audio_count := len(AudioStore(data.directory).items):
        print(f"It also holds {audio_count} audio-only recordings.")


def _parse_frame_range(text: str) -> range:
    minimum, maximum = _parse_ordered_pair(text, "-", "30-35")
    return range(minimum, maximum + 1)


def _parse_shard(text: str) -> tuple[int, int]:
    return _parse_ordered_pair(text, "/", "2/8")


def _parse_ordered_pair(text: str, separator: str, example: str) -> tuple[int, int]:
    match = re.fullmatch(rf"(\d+){separator}(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ArgumentTypeError(f"must be like {example}, from 1 and with the smaller number first, not {text!r}")
    return int(match[1]), int(match[2])


def _parse_worker_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be a positive integer, not {text!r}")
    return int(text)

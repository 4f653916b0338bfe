"""Arguments that several commands share."""

from argparse import ArgumentParser

from ft2tf.model.presets import EMOTIONS


def add_video_arguments(parser: ArgumentParser) -> None:
    """The options of one video, for `say` and `batch`. One that is not given is None."""
    audio_group = parser.add_mutually_exclusive_group()
    audio_group.add_argument(
        "--voice", metavar="NAME", help="a Piper voice, such as en_US-john-medium, or its .onnx file"
    )
    audio_group.add_argument("--silent", action="store_true", default=None, help="make no audio")
    audio_group.add_argument("--audio", metavar="FILE", help="speech in any language; a text then only adds emotion")
    add_script_arguments(parser)
    parser.add_argument("--emotion", choices=EMOTIONS, help="default: read from each sentence")
    parser.add_argument("--emotion-strength", type=float, metavar="X", help="from 0 (neutral) to 1.5")
    parser.add_argument("--speed", type=float, metavar="X", help="from 0.5 to 2")
    parser.add_argument("--seed", type=int, metavar="N", help="varies the voice, blinks and head motion")
    parser.add_argument(
        "--face-index", type=int, metavar="N", help="counted from the left, from 0 (default: the largest)"
    )
    parser.add_argument("--size", metavar="WxH", help="frame the face for this size, such as 1080x1920")
    parser.add_argument("--fps", metavar="N", help="from 1 to 60, such as 29.97 (default: 25)")
    parser.add_argument("--background", metavar="COLOR|IMAGE|transparent", help="such as white, 00b140 or studio.jpg")
    add_model_arguments(parser)


def add_script_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--ssml", action="store_true", default=None, help="the text is SSML, as a .ssml file always is")
    parser.add_argument("--lexicon", metavar="FILE", help="a table of words, each with its respelling or /IPA/")
    parser.add_argument("--language", metavar="CODE", help="such as es or de (default: the voice's)")


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", metavar="HUB_ID_OR_DIRECTORY", help="default: the checkpoint in the package")
    parser.add_argument("--device", help="auto, cpu, cuda or mps (default: auto for the paper preset, else cpu)")


def add_timing_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--timing",
        choices=("recording", "text"),
        default="recording",
        help="whether the words are timed as in the recording (the default), or by the model from the text alone",
    )

"""The command line of `train_accelerate.py`."""

import argparse
import math
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path

from ft2tf.data.store import PreparedData
from ft2tf.errors import FT2TFError
from ft2tf.model.presets import parse_change
from ft2tf.training.settings import PRESET_SETTINGS, Settings

GPU_LOADER_WORKERS = 8


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _build_parser().parse_args(argv)
    try:
        _run_command(arguments)
    except (FT2TFError, OSError) as error:
        print(f"ft2tf: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Stopped. The same command resumes from the last checkpoint.", file=sys.stderr)
        return 130
    return 0


def _run_command(arguments: argparse.Namespace) -> None:
    data = PreparedData(arguments.data)  # before the slow imports, so that a missing directory is reported at once

    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # or each process warns about find_unused_parameters
    import torch
    from accelerate import Accelerator, DistributedDataParallelKwargs

    from ft2tf.model.audio_encoder import AudioEncoderConfig
    from ft2tf.model.modeling import FT2TFModel
    from ft2tf.training.audio.encoder import TrainableAudioEncoder
    from ft2tf.training.loop import RuntimeOptions
    from ft2tf.training.run import run_training

    # Some losses start partway through a run, and some parameters get gradients only from them.
    accelerator = Accelerator(kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)])
    if accelerator.mixed_precision not in ("no", "bf16"):
        raise FT2TFError(f"{accelerator.mixed_precision} is not supported. Launch with --mixed_precision bf16 or no.")
    core_count = max((os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)), 1)
    torch.set_num_threads(arguments.threads or core_count)  # the launcher would leave it at one
    workers = min(GPU_LOADER_WORKERS, core_count) if accelerator.device.type == "cuda" else 0
    runtime = RuntimeOptions(accelerator, arguments.save_every, getattr(arguments, "loader_workers", workers))

    options = {field.name: getattr(arguments, field.name) for field in fields(Settings) if field.name in arguments}
    if "changes" in options:
        options["changes"] = dict(map(parse_change, options["changes"]))
    model = run_training(data, arguments.output, options, runtime)
    is_audio = AudioEncoderConfig.get_config_dict(model)[0]["model_type"] == AudioEncoderConfig.model_type
    hint = "" if is_audio else f" Try it: ft2tf say 'Hello.' --face me.jpg --model {model} -o hi.mp4"
    accelerator.print(f"The model is in {model}.{hint}")
    if arguments.push_to_hub and accelerator.is_main_process:
        (TrainableAudioEncoder if is_audio else FT2TFModel).from_pretrained(model).push_to_hub(arguments.push_to_hub)
    accelerator.wait_for_everyone()
    accelerator.free_memory()  # processes can abort at exit while wrapped models are still referenced
    accelerator.end_training()


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="accelerate launch train_accelerate.py",
        description="Train FT2TF on prepared data, or resume the run that is in the output directory.",
        argument_default=argparse.SUPPRESS,
    )
    positive_int, natural_int = _make_number_parser(int, 1), _make_number_parser(int, 0, 2**63)
    positive_float = _make_number_parser(float, 1e-12)
    add = parser.add_argument
    add("--data", type=Path, default="prepared/", help="made by ft2tf prepare (default: %(default)s)")
    add("--output", type=Path, default="run/", help="the run's directory (default: %(default)s)")
    add("--preset", choices=PRESET_SETTINGS, help="(default: live)")
    add("--set", dest="changes", action="append", metavar="KEY=VALUE", help="change a setting of FT2TFConfig")
    add("--init-from", metavar="MODEL", help="fine-tune this Hub id or directory")
    add("--mouth-attention-only", action="store_true", help="live: keep every other weight of the --init-from model")
    add("--push-to-hub", metavar="ID", default=None, help="upload the finished model")
    for name, value_type, help_text in [
        ("steps", positive_int, "optimizer steps"),
        ("batch_size", _make_number_parser(int, 2), "clips for each process and accumulation step"),
        ("gradient_accumulation", positive_int, "batches in a step"),
        ("learning_rate", positive_float, "peak learning rate"),
        (
            "validation_share",
            _make_number_parser(float, 0, 1),
            "fraction of speakers to hold out; 0 trains on all but the test split",
        ),
        ("seed", natural_int, "seed of the weights and the batches"),
        ("discriminator_channels", positive_int, "channels of the first layer"),
        ("discriminator_learning_rate", positive_float, "constant learning rate"),
    ]:
        defaults = ", ".join(f"{preset}: {getattr(settings, name)}" for preset, settings in PRESET_SETTINGS.items())
        add(f"--{name.replace('_', '-')}", type=value_type, metavar="N", help=f"{help_text} ({defaults})")
    paper = PRESET_SETTINGS["paper"]
    add("--syncnet", metavar="DIRECTORY", help="paper: use this trained SyncNet, such as run/syncnet/model")
    add("--syncnet-steps", type=positive_int, metavar="N", help=f"paper: or train for N steps ({paper.syncnet_steps})")
    add("--syncnet-channels", type=positive_int, metavar="N", help=f"paper: first layer's ({paper.syncnet_channels})")
    audio = PRESET_SETTINGS["audio"]
    add("--teacher-rounds", type=positive_int, metavar="N", help=f"audio: teachers in turn ({audio.teacher_rounds})")
    add("--teacher-steps", type=positive_int, metavar="N", help=f"audio: for each teacher ({audio.teacher_steps})")
    add(
        "--save-every",
        type=positive_int,
        default=500,
        metavar="N",
        help="steps between checkpoints (default: %(default)s)",
    )
    add(
        "--threads",
        type=positive_int,
        default=None,
        metavar="N",
        help="for each process (default: its share of the cores)",
    )
    add(
        "--loader-workers",
        type=natural_int,
        metavar="N",
        help=f"(default: up to {GPU_LOADER_WORKERS} with CUDA, else 0)",
    )
    return parser


def _make_number_parser(number_type: type, minimum: float, limit: float = math.inf) -> Callable[[str], float]:
    def number(text: str) -> float:  # argparse shows this name: "invalid number value"
        if not minimum <= number_type(text) < limit:
            upper_bound = f" and less than {limit}" if limit < math.inf else ""
            raise argparse.ArgumentTypeError(f"must be at least {minimum}{upper_bound}, got {text}")
        return number_type(text)

    return number

"""Make a video for each row of a table."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections import Counter
from contextlib import closing
from datetime import timedelta

from ft2tf.cli.arguments import add_video_arguments
from ft2tf.errors import FT2TFError

RANK_TIMEOUT = timedelta(days=7)  # for which a process that has finished waits for the others


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Each option is also a column, such as emotion_strength, and fills that column's empty cells."
    parser.add_argument("table", help="CSV or JSONL with the columns text or audio, face and output")
    parser.add_argument("-o", "--output", required=True, metavar="DIRECTORY", help="where the videos go")
    parser.add_argument("--face", metavar="FILE", help="a photo or a clip")
    parser.add_argument("--subtitles", choices=("srt", "vtt"), help="also write subtitles beside each video")
    add_video_arguments(parser)


def run(arguments: Namespace) -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        return _report_counts(_make_videos(arguments, slice(None)), arguments)

    import ft2tf.face.interpreters  # noqa: F401, I001 - silences LiteRT only if imported before a second thread starts
    import torch
    from accelerate import PartialState
    from accelerate.utils import gather_object

    state = PartialState(cpu=True, timeout=RANK_TIMEOUT)  # the processes exchange only their counts
    if torch.cuda.is_available():
        torch.cuda.set_device(state.local_process_index % torch.cuda.device_count())
    try:
        counts = _make_videos(arguments, slice(state.process_index, None, state.num_processes))
        # The launcher stops every process when one fails, so none exits before all have finished.
        total: Counter[str] = sum(gather_object([counts]), Counter())
    finally:
        state.destroy_process_group()
    return _report_counts(total, arguments) if state.is_local_main_process else None


def _make_videos(arguments: Namespace, share: slice) -> Counter[str]:
    """Make this process's `share` of the rows, and return how many were made, current and failed."""
    from tqdm import tqdm

    from ft2tf.cli.batch_plan import BatchPlanner, create_directory
    from ft2tf.cli.batch_runner import BatchRunner
    from ft2tf.cli.batch_table import COLUMNS, read_rows
    from ft2tf.media.source import expand_home

    table = expand_home(arguments.table)
    output_directory = expand_home(arguments.output).absolute()  # or a row's ~/a.mp4 would be expanded
    rows, ignored_columns = read_rows(table)
    if ignored_columns and not share.start:
        print(f"ft2tf: Ignoring the columns {', '.join(map(repr, ignored_columns))}.", file=sys.stderr)
    create_directory(output_directory)
    defaults = {k: v for k, v in vars(arguments).items() if k in COLUMNS and k != "output" and v is not None}
    planner = BatchPlanner(rows, table, output_directory, defaults)

    def report_error(row_number: int, error: FT2TFError) -> None:
        tqdm.write(f"ft2tf: {table}, row {row_number}: {error}", sys.stderr)

    numbers, tasks, current_count = list(rows)[share], [], 0
    for number in numbers:
        try:
            if task := planner.plan_row(number):
                tasks.append(task)
            else:
                current_count += 1
        except FT2TFError as error:
            report_error(number, error)
    runner = BatchRunner(planner.records, report_error)
    task_count = runner.add_tasks(tasks)
    with closing(runner.run_tasks()) as results:
        made_count = sum(tqdm(results, total=task_count, unit="video", leave=False, disable=bool(share.start) or None))
    return Counter(made=made_count, current=current_count, failed=len(numbers) - made_count - current_count)


def _report_counts(counts: Counter[str], arguments: Namespace) -> None:
    print(f"Made {counts['made']} of {counts.total()} videos in {arguments.output}; {counts['current']} up to date.")
    if counts["failed"]:
        raise FT2TFError(f"{counts['failed']} of {counts.total()} rows failed. Fix them, and run the command again.")

"""An evaluation as JSON, as a page, and as text for a terminal."""

import json
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ft2tf.evaluation.estimates import Estimate
from ft2tf.evaluation.evaluator import Evaluation, Table
from ft2tf.evaluation.files import save_image, save_text
from ft2tf.evaluation.metrics import GROUPS, METRICS, MODEL
from ft2tf.evaluation.tables import NOT_MEASURED, format_table
from ft2tf.media.source import escape_unprintable

NOT_COMPUTED = "not computed"


def write_report(evaluation: Evaluation, directory: Path, model: str, data: str) -> Path:
    """Write results.json, index.html and its images. `model` and `data` name what was used. Returns the page."""
    metadata = {"ft2tf": version("ft2tf"), "model": model, "data": data}
    results = (
        metadata | {"parameter_count": sum(evaluation.parameters.values())} | asdict(replace(evaluation, examples=[]))
    )
    del results["examples"]
    save_text(json.dumps(results, indent=1, allow_nan=False) + "\n", directory / "results.json")
    for number, example in enumerate(evaluation.examples, 1):
        for name, image in example.images.items():
            save_image(image, directory / f"{name}-{number}.png")

    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    page = templates.get_template("report.html").render(
        metadata,
        result=evaluation,
        metrics=METRICS,
        model_row=MODEL,
        group_metrics=_group_metrics,
        format_value=_format_value,
        format_interval=_format_interval,
    )
    save_text(page, directory / "index.html")
    return directory / "index.html"


def format_summary(evaluation: Evaluation) -> str:
    blocks = []
    for corpus, result in evaluation.corpora.items():
        names = [name for group in _group_metrics(result.rows, evaluation.not_computed).values() for name in group]
        rows = [
            {"": row} | {METRICS[name].label: _format_cell(evaluation, name, estimates.get(name)) for name in names}
            for row, estimates in result.rows.items()
        ]
        heading = (
            f"{escape_unprintable(corpus)}: {len(result.clips)} clips, timing from {evaluation.timing}, 95% intervals"
        )
        blocks.append(f"{heading}\n{format_table(rows)}")
    reasons = (f"{METRICS[name].label}: {NOT_COMPUTED}. {reason}" for name, reason in evaluation.not_computed.items())
    return "\n\n".join([*blocks, "\n".join(reasons)]).rstrip()


def _group_metrics(table: Table, not_computed: dict[str, str]) -> dict[str, list[str]]:
    """Return the metrics that have a value or a reason, by table title."""
    reported = not_computed.keys() | table[MODEL].keys()
    return {title: names for title, group in GROUPS.items() if (names := [name for name in group if name in reported])}


def _format_cell(evaluation: Evaluation, name: str, estimate: Estimate | None) -> str:
    if name in evaluation.not_computed:
        return NOT_COMPUTED
    return f"{_format_value(name, estimate)} {_format_interval(name, estimate)}".strip()


def _format_value(name: str, estimate: Estimate | None, sign: str = "") -> str:
    return NOT_MEASURED if estimate is None else f"{estimate.value:{sign}z.{METRICS[name].digits}f}"


def _format_interval(name: str, estimate: Estimate | None) -> str:
    if estimate is None or estimate.high is None:
        return ""
    return f"± {estimate.high - estimate.value:.{METRICS[name].digits}f}"

"""`gateway moderation train` and `gateway moderation eval`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.cli.arguments import DEFAULT, Commands, between, command
from gateway.config.entry import ModelEntry
from gateway.config.file import single_model_config
from gateway.config.hub_name import HUB_PREFIX
from gateway.engines.classifier.traits import BUILTIN_ADS, BUILTIN_MULTILINGUAL
from gateway.errors import needing_extra
from gateway.progress import progress_bars

if TYPE_CHECKING:
    from gateway.moderation.dataset import Example


def register(commands: Commands) -> None:
    group = commands.add_parser("moderation", help="Train or evaluate an ad classifier.")
    actions = group.add_subparsers(required=True, metavar="ACTION")
    train, evaluate = command(actions, "train", _train), command(actions, "eval", _evaluate)
    for parser in (train, evaluate):
        parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="CSV or JSON Lines")
        parser.add_argument("--text-column", default="text", metavar="NAME", help=DEFAULT)
        parser.add_argument("--label-column", default="label", metavar="NAME", help=DEFAULT)
        parser.add_argument("--encoding", default="utf-8", help=f"such as gbk or utf-16; {DEFAULT}")

    train.add_argument("--output", required=True, type=Path, metavar="FOLDER")
    train.add_argument(
        "--base",
        default="jhu-clsp/mmBERT-base",
        metavar="SOURCE",
        help=f"an encoder to fine-tune, or a built-in such as {BUILTIN_MULTILINGUAL}; {DEFAULT}",
    )
    train.add_argument("--no-encoder", action="store_true", help="fit only the n-gram stage")
    train.add_argument("--epochs", type=between(1, 100), default=2, help=DEFAULT)
    train.add_argument(
        "--layers", type=between(1, 1000), default=8, help=f"upper layers to train; {DEFAULT}"
    )
    train.add_argument(
        "--held-out",
        type=between(0.0, 0.5),
        default=0.15,
        metavar="SHARE",
        help=f"rows kept back to report on; {DEFAULT}",
    )

    evaluate.add_argument("--model", default=BUILTIN_ADS, metavar="SOURCE", help=DEFAULT)
    evaluate.add_argument("--ad-label", default="ad", metavar="LABEL", help=DEFAULT)
    evaluate.add_argument(
        "--held-out", action="store_true", help="only the rows that its training kept back"
    )


def _train(arguments: argparse.Namespace) -> None:
    """Train a classifier on labelled texts."""
    examples = _examples(arguments)
    source = arguments.base
    if arguments.no_encoder:
        source = BUILTIN_ADS if source in (BUILTIN_ADS, BUILTIN_MULTILINGUAL) else None
    base = _entry(source) if source else None
    with needing_extra("moderation"), progress_bars("classifier") as report:
        from gateway.moderation.training.train import train

        settings = {name: getattr(arguments, name) for name in ("held_out", "epochs", "layers")}
        train(examples, arguments.output, report, base=base, **settings)
    print(f"Wrote {arguments.output}.")
    if any(example.lot < arguments.held_out for example in examples):
        _print_evaluation(_entry(str(arguments.output)), examples, held_out=True)


def _evaluate(arguments: argparse.Namespace) -> None:
    """Measure a classifier on labelled texts."""
    entry = _entry(arguments.model).model_copy(update={"ad_label": arguments.ad_label})
    _print_evaluation(entry, _examples(arguments), held_out=arguments.held_out)


def _examples(arguments: argparse.Namespace) -> "list[Example]":
    from gateway.moderation.dataset import read_examples

    examples = []
    for path in arguments.files:
        dataset = read_examples(
            path, arguments.text_column, arguments.label_column, arguments.encoding
        )
        if dataset.skipped:
            print(f"{path}: skipped {dataset.skipped} with no text.")
        examples += dataset.examples
    return examples


def _entry(source: str) -> ModelEntry:
    """Make a classifier entry. As in transformers, OWNER/REPO is on the hub unless it exists."""
    if source.count("/") == 1 and source[0].isalnum() and not Path(source).exists():
        source = HUB_PREFIX + source.removeprefix(HUB_PREFIX)
    return single_model_config(source, "classifier").entry(None)


def _print_evaluation(entry: ModelEntry, examples: "list[Example]", *, held_out: bool) -> None:
    from gateway.moderation.training.evaluate import evaluation

    with progress_bars("classifier") as report:
        parts = list(evaluation(entry, examples, report, held_out=held_out))
    print(*parts, sep="\n\n")

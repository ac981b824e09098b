"""The commands: results go to stdout, progress to stderr, and an error is one sentence."""

import logging
import sys

import typer

from recsmith.cli import answers, experiments, lookups, shipping
from recsmith.cli.options import GroupedHelp, expanding
from recsmith.errors import RecsmithError, SettingError
from recsmith.runtime.options import log
from recsmith.runtime.urls import redact

COMMANDS = (
    experiments.demo,
    lookups.inspect,
    experiments.compare,
    experiments.evaluate,
    experiments.tune,
    experiments.rerun,
    shipping.fit,
    answers.recommend,
    answers.similar,
    answers.together,
    answers.audience,
    answers.explain,
    shipping.update,
    shipping.add,
    shipping.rules,
    shipping.serve,
    lookups.models,
    lookups.movielens,
)

app = typer.Typer(
    help="Turn an interaction log into the best recommender for it, with the evidence.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would take longer than all the rest of --help
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
)
for command in COMMANDS:
    app.command(cls=GroupedHelp)(expanding(command))


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(record.getMessage())


def _say(message: str) -> None:
    from recsmith.runtime.terminal import printable

    print(printable(message), file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    handler = _Stderr()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="recsmith")
    except RecsmithError as error:
        _say(f"Error: {redact(str(error))}")
        sys.exit(2 if isinstance(error, SettingError) else 1)
    except MemoryError:
        _say("Error: Memory ran out; use less data or a smaller model.")
        sys.exit(1)
    finally:
        log.removeHandler(handler)

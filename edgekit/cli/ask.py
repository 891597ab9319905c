"""Commands that only read the project: ask a question, or ask where something is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from threading import Event

import click

from edgekit.agent import describe, events
from edgekit.cli import inputs, options
from edgekit.cli.output import Reporter, note, say, say_json, stop_on_interrupt, warn
from edgekit.session.options import SessionOptions
from edgekit.system.display import printable
from edgekit.system.progress import Report


@click.command()
@click.argument("question")
@click.option("--tools/--no-tools", default=True, help="Let a model that knows tools read and search the project.")
@inputs.attach
@options.reasoning
@options.prompting
@options.session
@options.as_json
def ask(
    question: str,
    tools: bool,
    attached: tuple[str, ...],
    model: str | None,
    repo: Path | None,
    base_url: str | None,
    chosen: SessionOptions,
    as_json: bool,
) -> None:
    """Answer a question, about the project or anything else.

    Nothing is changed or run. Write @PATH in the question to attach a file. Only the answer goes to stdout.
    A QUESTION of - is read from standard input.
    """
    from edgekit.ops import models, questions

    asked, texts = inputs.read(question, attached)
    questions.check_message(question := asked or "", "The question is empty. Say what you want to know.")
    chosen = replace(chosen, repository=repo or options.HERE)
    with _showing(_say_event if as_json else _AnswerPrinter().show) as (on_event, stop):
        source = models.find_chat_model(model, base_url)
        done = questions.ask(source, question, chosen, on_event, stop, use_tools=tools, texts=texts)
    if done.reason != "finished":
        warn(done.message)
        sys.exit(1)


@click.command()
@click.argument("query")
@options.session
@options.as_json
def explore(
    query: str, model: str | None, repo: Path | None, base_url: str | None, chosen: SessionOptions, as_json: bool
) -> None:
    """Find the files and lines that answer a question.

    The model can only read, and every citation is checked. The exit status is 0 only if it cites something.
    """
    from edgekit.ops import models, questions

    questions.check_message(query, "The query is empty. Say what to look for.")
    chosen = replace(chosen, repository=repo or options.HERE)
    with _showing(_AnswerPrinter().show) as (on_event, stop):
        findings = questions.explore(models.find_chat_model(model, base_url), query, chosen, on_event, stop)
    if as_json:
        say_json(asdict(findings))
    else:
        say("\n".join([findings.note, "", *map(str, findings.citations)]).strip())
    if findings.rejected:
        warn(f"Left out, because they are not in the project: {', '.join(findings.rejected)}")
    if not findings.citations:
        warn("The model cited nothing that exists. Reword the query, or name a larger model.")
        sys.exit(1)


@contextmanager
def _showing(show: Callable[[events.Event], None]) -> Iterator[tuple[events.OnEvent, Event]]:
    """Gives the handler for all events, and the signal that Ctrl+C sets."""
    with Reporter() as reporter, stop_on_interrupt() as stop:

        def on_event(event: events.Event) -> None:
            if isinstance(event, events.Progress) and stop.is_set():
                raise KeyboardInterrupt  # the model is still loading, so there is nothing to end in good order
            reporter(event)
            if not isinstance(event, Report):
                show(event)

        yield on_event, stop


def _say_event(event: events.Event) -> None:
    say_json(events.as_json(event))


class _AnswerPrinter:
    def __init__(self) -> None:
        self._is_mid_line = False

    def show(self, event: events.Event) -> None:
        match event:
            case events.Text():
                click.echo(printable(event.text), nl=False)
                self._is_mid_line = True
            case events.Step() if self._is_mid_line:
                click.echo()
                self._is_mid_line = False
            case events.ToolCall() | events.ExplorerCall():
                note(f"> {describe.display_call(event).title}")
            case events.Notice():
                warn(event.text)

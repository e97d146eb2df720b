"""`chat`."""

import sys
from pathlib import Path
from typing import Any

import click

from ..media import Media
from ._options import PATH, base_url_option, model_option, profile_option, read_json
from ._output import harmless, say_json


@click.command()
@click.argument("prompt")
@model_option
@click.option("-s", "--system", help="The instructions.")
@click.option(
    "-a", "--attach", "files", metavar="FILE", multiple=True, type=PATH, help="An attachment; repeatable."
)
@click.option("--schema", metavar="FILE", type=PATH, help="Answer in JSON of the JSON Schema in this file.")
@base_url_option
@profile_option
def chat(
    prompt: str, model: str, system: str | None, files: tuple[Path, ...], schema: Path | None, **options: Any
) -> None:
    """Send PROMPT to a model and print its answer. - reads the prompt from standard input."""
    from ..chat import ChatClient, TextDelta

    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig")
    client = ChatClient(model, system=system, **options)
    media = [Media.from_path(file) for file in files]
    if schema:
        say_json(client.ask(prompt, read_json(schema), *media))
        return
    shown = ""
    try:
        for event in client.stream_chat(prompt, *media):
            if isinstance(event, TextDelta):
                click.echo(harmless(shown := event.text), nl=False)
    finally:
        click.echo(nl=bool(shown) and not shown.endswith("\n"))

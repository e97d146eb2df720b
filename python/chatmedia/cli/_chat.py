"""The `chat` command."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from .._common import remedies
from .._common.decoding import decode
from .._common.extensions import extension_of
from .._common.targets import check_folder_target, write_private
from .._common.text import harmless
from .._common.units import counted
from ..errors import ResponseError, SnapshotNotFoundError, StoreError
from ..media import Media
from ._options import (
    PATH,
    StoreOpener,
    allow_http_option,
    api_key_env_option,
    base_url_option,
    cache_option,
    helper_option,
    keep_metadata_option,
    profile_option,
    read_json,
    store_options,
    verbose_option,
)
from ._sources import resolve
from .terminal import add_remedy_words, say, say_json, standard_input

if TYPE_CHECKING:
    from ..chat import ChatClient
    from ..messages import TextPart


def _history_and_system(source: str, id: str | None, open_store: StoreOpener) -> dict[str, Any]:
    """Reads the conversation that --from names, and returns it as options of the client."""
    from ..transcripts import read_any

    found = list(read_any(resolve(source, open_store), store=open_store, id=id))
    if not found or found[0].format == "json":
        raise ValueError(
            f"{source} holds no conversation of a known format; `chatmedia show` shows what it has"
        )
    if len(found) > 1:
        say(
            f"Going on with {found[0].id}, the first of {len(found)}; --conversation picks another.", err=True
        )
    return {"history": found[0].messages, "system": found[0].system}


def _text_part(path: Path) -> "TextPart":
    from ..messages import TextPart, labelled_text

    if str(path) == "-":
        return TextPart(labelled_text(standard_input().read(), "standard input"))
    return TextPart.from_path(path)


def _stream(
    client: "ChatClient", prompt: str, parts: "list[TextPart | Path]", generated: list[Media]
) -> None:
    from ..chat import MediaGenerated, TextDelta

    shown = ""
    try:
        for event in client.stream_chat(prompt, *parts):
            if isinstance(event, TextDelta):
                click.echo(harmless(shown := event.text), nl=False)
            elif isinstance(event, MediaGenerated):
                generated.append(event.media)
    finally:
        click.echo(nl=bool(shown) and not shown.endswith("\n"))


def _ask(
    client: "ChatClient", prompt: str, parts: "list[TextPart | Path]", generated: list[Media], schema: Path
) -> None:
    reply = None
    try:
        reply = client.send(prompt, *parts, target=read_json(schema))
    except StoreError as error:
        # The answer has been paid for, even if it could not be saved.
        reply = error.reply
        raise
    finally:
        if reply:
            generated += reply.media
            say_json(reply.value)


def _prepare_folder(folder: Path) -> None:
    """Makes the output folder, so that an unusable one fails before a picture has been paid for."""
    check_folder_target(folder)
    folder.mkdir(parents=True, exist_ok=True)
    if not os.access(folder, os.W_OK):
        raise PermissionError(f"{folder} cannot be written to; name another folder")


def _write(content: bytes, folder: Path, extension: str) -> None:
    """Writes a generated file. It is named by its hash, so it replaces no other."""
    path = folder / f"{hashlib.sha256(content).hexdigest()[:12]}.{extension}"
    if not (path.is_file() and path.read_bytes() == content):
        write_private(path, [content], overwrite=False)
    say(f"Wrote {path}", err=True)


@contextmanager
def _collecting(folder: Path | None, id: str) -> Iterator[list[Media]]:
    """Gives a list for generated media, and writes that out even if the turn fails, since it has been paid for."""
    if folder:
        _prepare_folder(folder)
    generated: list[Media] = []
    try:
        yield generated
    except ResponseError as error:
        admitted = [media.read() for media in generated]
        for content in error.data:
            if folder and content not in admitted:
                # The gate may have refused it, so its name must not invite a program to open it.
                _write(content, folder, "bin")
        raise
    finally:
        if folder:
            for media in generated:
                _write(media.read(), folder, extension_of(media.mime_type))
    if generated and not folder:
        made = counted(len(generated), "file")
        say(
            f"The conversation holds {made} that the model made; see `chatmedia extract {id} -o DIR`.",
            err=True,
        )


@click.command()
@click.argument("prompt")
@click.option(
    "-m",
    "--model",
    help="Such as anthropic:claude-sonnet-5-6.  [default: the conversation's, else $CHATMEDIA_MODEL]",
)
@click.option("-c", "--continue", "latest", is_flag=True, help="Go on with the latest conversation.")
@click.option("--id", help="Go on with this conversation, or start it.")
@click.option(
    "--from", "source", metavar="SOURCE", help="Start from this conversation, log or name in the archive."
)
@click.option(
    "--conversation", metavar="ID", help="With --from, this one of the log's.  [default: the first]"
)
@click.option("-s", "--system", help="The instructions.")
@click.option(
    "-a", "--attach", "files", metavar="FILE", multiple=True, type=PATH, help="Any file; repeatable."
)
@click.option(
    "--text",
    "texts",
    metavar="FILE",
    multiple=True,
    type=PATH,
    help="A text file, such as CSV or code; repeatable. - reads standard input.",
)
@helper_option
@keep_metadata_option
@cache_option
@click.option("--schema", metavar="FILE", type=PATH, help="Answer in JSON of the JSON Schema in this file.")
@click.option(
    "--overflow",
    multiple=True,
    type=click.Choice(["convert", "upload", "omit"]),
    help="What else to do with media that exceeds a limit; repeatable.",
)
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=PATH,
    help="Write the pictures and speech that the model makes here.",
)
@click.option(
    "--max-tokens", metavar="N", type=click.IntRange(min=1), help="The longest reply, thinking included."
)
@base_url_option
@api_key_env_option
@allow_http_option
@profile_option
@verbose_option
@store_options
def chat(
    prompt: str,
    model: str | None,
    latest: bool,
    id: str | None,
    source: str | None,
    conversation: str | None,
    system: str | None,
    files: tuple[Path, ...],
    texts: tuple[Path, ...],
    schema: Path | None,
    output: Path | None,
    open_store: StoreOpener,
    **options: Any,
) -> None:
    """Send PROMPT to a model, print its answer and save the conversation. - reads standard input.

    Files are converted if the model does not take them. Keys come from the providers' usual environment variables.

    --base-url, --profile and --overflow are not saved, so give them again. -c and --id refuse to send a conversation
    to another address unless -m or --base-url is given.

    -o names each file by the start of its hash, so it replaces none. The files of a reply that failed end in .bin.
    """
    from ..chat import ChatClient

    add_remedy_words(
        {
            remedies.OMIT: "--overflow omit",
            remedies.REMOVE: "a new conversation",
            remedies.MODEL: "-m",
            remedies.ERROR_DATA: "the .bin files" if output else "-o DIR to keep the bytes",
        }
    )
    if latest and id:
        raise click.UsageError("give -c or --id, not both")
    if source is not None and latest:
        raise click.UsageError("--from starts a new conversation, so it does not go with -c")
    if [prompt, source, str(schema), *map(str, texts)].count("-") > 1:
        raise click.UsageError("standard input can be read only once, so give - in one place")
    if conversation is not None and source is None:
        raise click.UsageError("--conversation picks from a log; name that with --from")
    if prompt == "-":
        prompt = decode(sys.stdin.buffer.read(), "standard input")
    parts: list[TextPart | Path] = [*map(_text_part, texts), *files]
    options["overflow"] += ("convert",)
    store = open_store(create=not latest)
    if latest and not (id := next((info.id for info in store.list() if info.provider), None)):
        raise click.ClickException("there is no conversation to go on with; leave out -c")
    if system is not None:
        options["system"] = system
    client = None
    if source is not None:
        options = _history_and_system(source, conversation, open_store) | options
    elif id:
        with suppress(SnapshotNotFoundError):
            client = ChatClient.resume(store, id, model=model, **options)
    if client is None:
        if not (model := model or os.environ.get("CHATMEDIA_MODEL")):
            raise click.UsageError("a new conversation needs -m MODEL")
        client = ChatClient(model, store=store, id=id, **options)
    with _collecting(output, client.id) as generated:
        if schema:
            _ask(client, prompt, parts, generated, schema)
        else:
            _stream(client, prompt, parts, generated)

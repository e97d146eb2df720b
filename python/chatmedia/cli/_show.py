"""The `show` command."""

from pathlib import Path

import click

from .._common.targets import write_private
from .._common.units import counted
from ._options import PATH, StoreOpener, force_option, json_option, redact_option, store_options
from ._sources import resolve, split_place
from .terminal import say, say_json


@click.command()
@click.argument("id", metavar="SOURCE")
@click.option("--conversation", metavar="ID", help="Only this one of a log's conversations.")
@click.option("--html", "page_path", metavar="OUT", type=PATH, help="Write one web page, media included.")
@redact_option
@force_option
@store_options
@json_option
def show(
    id: str,
    conversation: str | None,
    page_path: Path | None,
    redact: bool,
    force: bool,
    open_store: StoreOpener,
    as_json: bool,
) -> None:
    """Print a saved conversation, or another tool's log: a file, a folder, or a name in the archive.

    SOURCE is tried as an id, a file and a name in the archive, in that order. ./NAME is always a file, archive:NAME
    is always in the archive, and - is a pipe. For a place that `search` has printed, it shows the messages around that.
    """
    from ..snapshots import Snapshot
    from ..transcripts import as_dict, as_text, read_any
    from ..viewer import page

    if page_path and as_json:
        raise click.UsageError("give --html or --json, not both")
    id, named, event = split_place(id, open_store)
    source, conversation = resolve(id, open_store), named or conversation
    snapshot = source if isinstance(source, Snapshot) else None
    conversations = read_any(source, store=open_store, id=conversation)
    if page_path:
        if (
            page_path.exists()
            and isinstance(source, str)
            and Path(source).exists()
            and page_path.samefile(source)
        ):
            raise click.UsageError("--html names the log itself; name another file")
        write_private(
            page_path,
            page(id, conversations, snapshot, redact=redact, on_masked=_note_masked),
            overwrite=force,
        )
    elif as_json:
        found = list(map(as_dict, conversations))
        events = [event for each in found for event in each["events"]]
        say_json(snapshot.model_dump() | {"events": events} if snapshot else found)
    else:
        for number, each in enumerate(conversations):
            if number or not snapshot:
                say(f"# {each.id} ({each.format})")
            for text in as_text(each, around=event):
                click.echo(text)


def _note_masked(count: int) -> None:
    if count:
        say(f"{counted(count, 'secret')} masked; --no-redact keeps them", err=True)

"""The `view` command."""

from __future__ import annotations

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .._common.arguments import Readable
from ..errors import StoreError
from ._options import StoreOpener, redact_option, store_options
from ._sources import SimilarNamesError, resolve, split_place
from .terminal import ProgressBar, say

if TYPE_CHECKING:
    from ..snapshots import Snapshot


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the address.")
@redact_option
@store_options
def view(
    sources: tuple[str, ...], port: int, no_browser: bool, redact: bool, open_store: StoreOpener
) -> None:
    """Read the store, or these logs and folders, in a browser.

    A SOURCE is what `show` takes, or a folder of the archive. A place that `search` has printed is opened there.
    """
    from ..store import is_store
    from ..viewer import serve

    for source in sources:
        if is_store(Path(source)):
            raise click.UsageError(f"{source} is a store; give it as --store")
    places = [split_place(source, open_store) for source in sources]
    resolved = [_resolved(source, open_store) for source, *_ in places]
    at = next(((id, event) for _, id, event in places if id is not None and event is not None), None)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        progress = stack.enter_context(ProgressBar("reading"))

        def announce(url: str) -> None:
            stack.close()
            say(url)
            say("Open this address in a browser. Ctrl-C stops the viewer.", err=True)

        serve(
            *resolved,
            store=open_store,
            port=port,
            on_listening=announce,
            at=at,
            browser=not no_browser,
            redact=redact,
            progress=progress,
        )


def _resolved(source: str, open_store: StoreOpener) -> Snapshot | Readable | str:
    try:
        return resolve(source, open_store, takes_folders=True)
    except SimilarNamesError:
        raise
    except (StoreError, ValueError) as error:
        raise StoreError(f"{source} is no file or folder, and no saved conversation: {error}") from None

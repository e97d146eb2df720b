"""The `sniff` command."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import click

from .._common.failures import FAILURES, describe
from ..media import Media, sniff
from ._options import json_option
from .terminal import say, say_json

# This many bytes are enough to name the type of a file that the gate has refused.
SNIFFED_BYTES = 1 << 20


@click.command("sniff")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option("-m", "--model", help="Also check that this model takes each file.")
@json_option
def sniff_files(files: tuple[str, ...], model: str | None, as_json: bool) -> None:
    """Say what files really are, and whether they pass the gate. - is standard input.

    It also gives the pixels of an image, the pages of a PDF, and the length of a recording.
    """
    check = _check_for(model) if model else lambda _: None
    rows = []
    for file in files:
        row: dict[str, object] = {"file": file, "accepted": False, "mime_type": None, "error": None}
        data = sys.stdin.buffer.read() if file == "-" else None
        try:
            media = Media.from_path(file) if data is None else Media(data, name="standard input")
            row |= _facts(media)
            check(media)
            row["accepted"] = True
            line = media.describe() + (f", {media.duration:g} s" if media.duration else "")
        except FAILURES as error:
            row["mime_type"] = row["mime_type"] or sniff(_head(Path(file)) if data is None else data)
            row["error"], line = describe(error), f"rejected: {describe(error)}"
        rows.append(row)
        if not as_json:
            say(f"{file}: {line}")
    if as_json:
        say_json(rows)
    click.get_current_context().exit(0 if all(row["accepted"] for row in rows) else 1)


def _check_for(model: str) -> Callable[[Media], None]:
    from ..chat import check_media

    # A model string that is not valid fails the command, and not each file.
    check_media(model)
    return partial(check_media, model)


def _facts(media: Media) -> dict[str, object]:
    public = {name: getattr(media, name) for name in ("mime_type", "kind", "size", "width", "height")}
    return public | {"animated": media.animated, "pages": media.pages, "duration": media.duration}


def _head(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(SNIFFED_BYTES)
    return b""

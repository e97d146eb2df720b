"""`sniff`."""

from contextlib import suppress
from pathlib import Path

import click

from ..media import Media, sniff
from ._options import json_option
from ._output import FAILURES, describe, say, say_json

# Enough to name a file that the gate has refused.
HEAD = 1 << 20


@click.command("sniff")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(readable=False))
@json_option
def sniff_files(files: tuple[str, ...], as_json: bool) -> None:
    """Say what files really are, and whether they pass the gate. - is standard input."""
    rows = []
    for file in files:
        row: dict[str, object] = {"file": file, "accepted": False, "mime_type": None, "error": None}
        data = click.get_binary_stream("stdin").read() if file == "-" else None
        try:
            media = Media.from_path(file) if data is None else Media(data, name="standard input")
            row |= _facts(media)
            row["accepted"], line = True, media._in_words()
        except FAILURES as error:
            row["mime_type"] = row["mime_type"] or sniff(_head(Path(file)) if data is None else data)
            row["error"], line = describe(error), f"rejected: {describe(error)}"
        rows.append(row)
        if not as_json:
            say(f"{file}: {line}")
    if as_json:
        say_json(rows)
    click.get_current_context().exit(0 if all(row["accepted"] for row in rows) else 1)


def _facts(media: Media) -> dict[str, object]:
    public = {name: getattr(media, name) for name in ("mime_type", "kind", "size", "width", "height")}
    return public | {"animated": media._checked.animated, "pages": media._checked.pages}


def _head(path: Path) -> bytes:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(HEAD)
    return b""

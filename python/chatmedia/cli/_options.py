"""Options that several commands share."""

import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Any

import click
from platformdirs import user_data_dir

from ..store import FileStore, ObjectStore, _open_store

PATH = click.Path(path_type=Path, readable=False)


@dataclass(frozen=True)
class StoreOpener:
    place: str
    key_file: Path | None

    def __call__(self, *, create: bool = False) -> FileStore | ObjectStore:
        key = None
        if self.key_file:
            with self.key_file.open(encoding="utf-8-sig", errors="replace") as file:
                key = file.read(4096)
        return _open_store(self.place, key=key, create=create)


def store_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --store and --key-file, which the command gets as `open_store`."""

    @click.option(
        "--store",
        envvar="CHATMEDIA_STORE",
        metavar="PLACE",
        default=lambda: user_data_dir("chatmedia", appauthor=False),
        help="A folder, or s3://bucket/prefix.  [default: $CHATMEDIA_STORE, else your data folder]",
    )
    @click.option("--key-file", envvar="CHATMEDIA_KEY_FILE", type=PATH, help="The key of an encrypted store.")
    @wraps(command)
    def with_store(store: str, key_file: Path | None, **arguments: Any) -> None:
        command(open_store=StoreOpener(store, key_file), **arguments)

    return with_store


force_option = click.option("-f", "--force", is_flag=True, help="Replace files that exist.")
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
model_option = click.option(
    "-m", "--model", required=True, envvar="CHATMEDIA_MODEL", help="Such as anthropic:claude-sonnet-5-6."
)
base_url_option = click.option("--base-url", metavar="URL", help="The provider's address, as in its own SDK.")


def json_object(text: str | bytes) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    return value


profile_option = click.option(
    "--profile", metavar="JSON", type=json_object, help="Fields that override what is known of the model."
)


def read_json(path: Path) -> dict[str, Any]:
    try:
        return json_object(sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is {error}") from None


def parse_age(text: str) -> timedelta:
    units = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
    if text == "0":
        return timedelta()
    found = re.fullmatch(
        rf"(\d{{1,8}}(?:\.\d+)?) ?({'|'.join(f'{k}|{v}?' for k, v in units.items())}|min|sec)", text
    )
    if not found:
        raise ValueError(
            f"{text!r} is not an age; write a number and a unit, such as 90s, 30m, 12h, 7d or 2w"
        )
    return timedelta(**{units[found[2][0]]: float(found[1])})

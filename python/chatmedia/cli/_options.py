"""Options that several commands share."""

import re
from datetime import timedelta
from pathlib import Path

import click
from platformdirs import user_data_path

PATH = click.Path(path_type=Path, readable=False)

store_option = click.option(
    "--store",
    "store_path",
    type=PATH,
    envvar="CHATMEDIA_STORE",
    default=lambda: user_data_path("chatmedia", appauthor=False),
    help="The store's folder.  [default: $CHATMEDIA_STORE, else your data folder]",
)
force_option = click.option("-f", "--force", is_flag=True, help="Replace files that exist.")
json_option = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")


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

"""docs/cli.md is made from the commands' help. `python tests/project/test_commands_page.py` writes it again."""

import inspect
import re
from collections import Counter
from pathlib import Path

import click

from chatmedia.cli import main

PAGE = Path(__file__).resolve().parents[2] / "docs" / "cli.md"
MARK = "<!-- The rest is generated from --help by tests/project/test_commands_page.py. -->\n"
# An option that this many commands have is described only once.
SHARED_FROM = 4


def commands(group, parent):
    """Yields the context of each command that is no group."""
    for name, command in group.commands.items():
        context = click.Context(command, parent, name)
        yield from commands(command, context) if isinstance(command, click.Group) else [context]


def options(context):
    return [
        each.get_help_record(context) for each in context.command.params if isinstance(each, click.Option)
    ]


def as_markdown(text):
    """Puts what Markdown would misread, such as * and $, into code."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [
        re.sub(r"(?<![\w-])(--[\w-]+(?:=\S+)?|\$\w+|\*)|(\|)", lambda m: f"`{m[1]}`" if m[1] else "\\|", each)
        for each in parts[::2]
    ]
    return "`".join(parts).replace("<", "&lt;")


def listed(records):
    return "".join(f"- `{names}` {as_markdown(text)}".rstrip() + "\n" for names, text in records)


def section(context, shared):
    usage = " ".join([context.command_path, *context.command.collect_usage_pieces(context)[1:]])
    own = [each for each in options(context) if each not in shared]
    others = [re.search(r"--[\w-]+", each[0])[0] for each in options(context) if each in shared]
    text = as_markdown(inspect.cleandoc(context.command.help))
    also = f"\nShared options: {', '.join(f'`{name}`' for name in others)}." if others else ""
    return f"## `{usage.removeprefix('chatmedia ')}`\n\n{text}{also}\n" + (f"\n{listed(own)}" if own else "")


def reference():
    contexts = list(commands(main, click.Context(main, info_name="chatmedia")))
    counts = Counter(each for context in contexts for each in options(context))
    shared = [each for each, count in counts.items() if count >= SHARED_FROM]
    return "\n".join(
        [f"\n## Shared options\n\n{listed(shared)}", *(section(each, shared) for each in contexts)]
    )


def page():
    return PAGE.read_text(encoding="utf-8").partition(MARK)[0] + MARK + reference()


def test_the_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), f"run: python {__file__}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

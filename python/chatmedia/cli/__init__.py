"""The `chatmedia` command."""

import click

from .. import _core
from . import _chatting, _packing, _sniffing
from ._output import Commands

__all__ = ["main"]


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(_core.VERSION, prog_name="chatmedia")
def main() -> None:
    """Check media, send it to language models, and keep transcripts small."""


for _command in (_chatting.chat, _packing.pack, _packing.unpack, _sniffing.sniff_files):
    main.add_command(_command)

"""What `mend` reports."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

Fault: TypeAlias = Literal[
    "damaged", "empty", "mislabelled", "unsupported", "too large", "too many", "too much in total", "orphaned"
]
Remedy: TypeAlias = Literal["correct", "convert", "shrink", "note"]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """An attachment or another block that the model would refuse, and what a mended copy has in its place."""

    line: int
    conversation: str
    name: str | None
    mime_type: str | None
    fault: Fault
    """Such as "damaged", which includes pixels that cannot be decoded, or "orphaned" for a result without its call."""
    cause: str
    remedy: Remedy
    copies: tuple[int, ...]
    """The lines of its copies, which are mended with it."""


@dataclass(frozen=True, kw_only=True)
class MendReport:
    """What `mend` found, and where it wrote the copy."""

    format: str | None
    model: str
    output: Path | None
    """None unless a copy was written."""
    attachments: int
    """How many the next requests would hold."""
    not_sent: int
    """How many more are in rewound or compacted messages."""
    findings: tuple[Finding, ...]
    thinking_removed: int
    """The thinking blocks whose signatures cover a mended attachment."""
    keeps_lengths: bool
    """Whether each line keeps its length, since other files hold byte offsets into the log."""
    skipped_lines: tuple[int, ...]
    """Those that were left unchecked as damaged or unknown."""
    obstacles: tuple[str, ...]
    """What no change to this log's attachments can cure. With any, no copy is written, unless all lie in other files."""

    @property
    def ok(self) -> bool:
        """Whether the model takes the copy or, if none was written, the log itself."""
        return not self.obstacles and (self.output is not None or not self.findings)

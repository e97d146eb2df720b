"""One conversation of a log."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property

from ..messages import Message, TextPart, Usage
from ._entries import Entry, State, UncheckedMedia
from ._events import Event, events_of
from ._log import Log
from ._pairing import as_messages

TITLE_LENGTH = 80


def as_title(text: str) -> str | None:
    return " ".join(text[: 4 * TITLE_LENGTH].split())[:TITLE_LENGTH] or None


class Conversation:
    """A conversation that `read` has found. Its attachments pass the gate when `messages` is first used."""

    def __init__(
        self,
        log: Log,
        id: object,
        format: str,
        entries: Iterable[Entry],
        title: object = None,
        *,
        project: object = None,
        parent: object = None,
        started: datetime | None = None,
    ) -> None:
        self.id = str(id)
        self.format = format
        self.project = project if isinstance(project, str) and project else None
        """The folder that the agent worked in, or the project that the log names."""
        self.parent = parent if isinstance(parent, str) and parent else None
        """The id of the conversation that started this one as its sub-agent, or that it was forked from."""
        self._log = log
        self._all_entries = [entry for entry in entries if entry.parts or entry.usage]
        self._entries = [entry for entry in self._all_entries if entry.parts]
        self._title = title if isinstance(title, str) else None
        self._started = started

    @cached_property
    def events(self) -> tuple[Event, ...]:
        """All that happened, in order, also what has since been compacted, rewound or cleared."""
        return events_of(self._all_entries, self._log)

    @property
    def started(self) -> datetime | None:
        own = (entry.time for entry in self._all_entries if entry.time and not entry.is_inherited)
        return self._started or min(own, default=None)

    @property
    def usage(self) -> Usage:
        """What its own requests spent, undone and compacted ones included. It is all zero if the log does not say.

        Input includes the cache, and output the reasoning. Inherited history counts in the parent. This is a lower
        bound: agents do not log all requests, such as those for titles, and Copilot CLI logs its input only at exit.
        """
        return sum(
            (each.usage for each in self._all_entries if each.usage and not each.is_inherited), Usage()
        )

    @cached_property
    def system(self) -> str | None:
        """The instructions, joined."""
        entries = (each for each in self._entries if each.role == "system" and each.state == "current")
        texts = (part.text for entry in entries for part in entry.parts if isinstance(part, TextPart))
        return self._log.expanded("\n\n".join(dict.fromkeys(filter(None, texts)))) or None

    @cached_property
    def messages(self) -> tuple[Message, ...]:
        """What the model would be sent next, in a form that every provider takes.

        After a compaction it begins with the summary. Each tool call has its result in the next message: a call without
        one gets an error result, a result without a call becomes the user's text, and an id that is missing or used
        twice is replaced. Media that fails the gate or is only linked becomes a note, and no link is fetched. What the
        model drew or spoke is in its own message, with Gemini's bare samples as WAV. Thinking loses its signature,
        which is valid only where it was made, and is therefore never sent.
        """
        return self._messages("current")

    @cached_property
    def compacted(self) -> tuple[Message, ...]:
        """The earlier messages that a compaction has replaced by a summary."""
        return self._messages("compacted")

    @property
    def title(self) -> str | None:
        """The log's own, or else the start of the first prompt."""
        return as_title(self._whole_title())

    def _whole_title(self) -> str:
        prompts = sorted(
            (each for each in self._entries if each.role == "user"), key=lambda each: bool(each.label)
        )
        parts = (part for entry in prompts for part in entry.parts if not isinstance(part, UncheckedMedia))
        texts = (
            part.text for part in parts if isinstance(part, TextPart) and not self._log.has_mark(part.text)
        )
        return self._title or next((text for text in texts if text.strip()), "")

    @property
    def skipped(self) -> int:
        """How many lines of the whole log were damaged, unknown or not UTF-8."""
        return len(self._log.skipped)

    def __repr__(self) -> str:
        return f"<Conversation {self.id!r}, {self.format}>"

    def _messages(self, state: State) -> tuple[Message, ...]:
        return as_messages([entry for entry in self._entries if entry.state == state], self._log)

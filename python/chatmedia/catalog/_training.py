"""Writes conversations as a vendor's JSON Lines for fine-tuning."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._common.failures import FailureLog
from .._common.targets import staged_files
from ..errors import MediaRejectedError, MediaUnsupportedError
from ..messages import flattened
from ..providers._message_lists import check_format, training_example
from ..transcripts._conversation import Conversation
from ..transcripts._entries import UncheckedMedia
from ..transcripts._export import export
from ..transcripts._redaction import Redactor
from ._selection import ExportReport
from ._sources import Source


def write_examples(
    conversations: Iterable[tuple[Source, Conversation]],
    folder: Path,
    format: str,
    overwrite: bool,
    redact: bool,
    failures: FailureLog,
) -> ExportReport:
    """Writes a line for each conversation, with what the model would be sent next, up to the last reply."""
    check_format(format)
    name, left_out = f"{format}.jsonl", list[str]()
    redactor = Redactor(is_on=redact)
    counts = {"conversations": 0, "events": 0, "media": 0}

    def examples() -> Iterator[dict[str, Any]]:
        for source, exact in conversations:
            conversation = redactor.conversation(exact)
            messages, label = list(conversation.messages), f"{source.address}#{conversation.id}"
            while messages and messages[-1].role != "assistant":
                messages.pop()
            if not messages:
                left_out.append(f"{label}: it has no reply")
                continue
            with failures.about(label):
                _check_stored_media(conversation)
                try:
                    yield training_example(conversation.system, export(messages, format), format)
                except MediaUnsupportedError as error:
                    left_out.append(f"{label}: {error}")
                else:
                    counts["conversations"] += 1
                    counts["events"] += sum(event.state == "current" for event in conversation.events)
                    counts["media"] += sum(len(message.media) for message in messages)

    with staged_files(folder, [name], overwrite) as staging, (staging / name).open("wb") as file:
        for example in examples():
            file.write(json.dumps(example, ensure_ascii=False).encode(errors="replace") + b"\n")
    return ExportReport(
        files=(folder / name,),
        **counts,
        masked=redactor.count,
        left_out=tuple(left_out),
        failures=tuple(failures.messages),
    )


def _check_stored_media(conversation: Conversation) -> None:
    """Raises if the store cannot give an attachment. `messages` has a note in its place, which would pass unseen."""
    log = conversation._log
    for entry in conversation._entries:
        for part in flattened(entry.parts) if entry.state == "current" else ():
            if isinstance(part, UncheckedMedia) and log.has_pointer(part.data):
                with suppress(MediaRejectedError):
                    part.load(log)

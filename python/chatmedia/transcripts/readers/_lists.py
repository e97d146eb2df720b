"""Finds the lists of messages in a file."""

from collections.abc import Iterator

from .._log import Record


def message_lists(records: Iterator[Record]) -> Iterator[tuple[str, list[Record]]]:
    """Yields each conversation's messages, with a suffix for its id.

    A record that is a list is one conversation, and all the other records together are one.
    """
    single = []
    for number, (line, value) in enumerate(records):
        if isinstance(value, list):
            yield f"#{line}" if number else "", [Record(line, message) for message in value]
        else:
            single.append(Record(line, value))
    if single:
        yield "", single

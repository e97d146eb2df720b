"""Joins the requests of a log into conversations. Each request repeats the messages of the one before."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ...messages import Part, ToolCallPart, ToolResultPart
from .._entries import Entry
from .._log import MALFORMED, Log
from .._wire_messages import add_message
from ._bodies import event_in, history_of, request_in, response_in, time_in
from ._recorded import is_recorded
from ._responses import Response, Stream

# A retry is looked for among this many of the latest equal requests.
_RETRY_REACH = 256


@dataclass
class Call:
    """One request, without its messages."""

    log: Log
    line: int
    length: int = 0
    """How many of the conversation's messages it sent."""
    time: datetime | None = None
    model: Any = None
    id: str | None = None
    response: Response | None = None


@dataclass(eq=False)
class Trace:
    """The latest request of a conversation, and all the calls that led to it."""

    id: str
    log: Log
    """The log in which it began."""
    calls: list[Call] = field(default_factory=list)
    request: dict[str, Any] = field(default_factory=dict)
    history: list[Any] = field(default_factory=list)
    remembered: list[Any] = field(default_factory=list)
    """The messages before `history`, which the server has from `previous_response_id`."""
    key: bytes = b""

    @property
    def response(self) -> Response | None:
        return self.calls[-1].response if self.calls else None


class Traces:
    def __init__(self) -> None:
        self.all: list[Trace] = []
        self._by_custom_id: dict[str, Trace] = {}
        self._by_response_id: dict[str, Trace] = {}
        # A key stands for all the messages of a conversation's latest request. The inner dict is an ordered set.
        self._by_key: dict[bytes, dict[Trace, None]] = {}
        self._by_reply: dict[bytes, list[Trace]] = {}
        self._digests: dict[bytes, bytes] = {}
        self._latest: Trace | None = None
        self._stream: tuple[Stream, Trace, Call] | None = None

    def add(self, record: dict[str, Any], log: Log, line: int, name: str) -> None:
        """Raises one of `MALFORMED` for a record that is unknown, or whose response is."""
        request, custom_id = request_in(record), record.get("custom_id", record.get("key"))
        call = Call(log, line, time=time_in(record), id=record["id"] if is_recorded(record) else None)
        if request is None and custom_id is None and self._add_event(record, call, name):
            return
        response = response_in(record, log, line)
        if request is None and response is None and custom_id is None:
            raise ValueError("it is neither a request nor a response")
        self.end_stream()
        if custom_id is not None:
            trace = self._by_custom_id.get(custom_id) or self._new(str(custom_id), log)
            self._by_custom_id[custom_id] = trace
            if request is not None:
                trace.request, trace.history = request, history_of(request)
            # A batch's results may come before its requests.
            trace.calls = trace.calls or [call]
            call = trace.calls[0]
            call.length, call.model = len(trace.history), trace.request.get("model")
        elif request is None:
            trace, call = self._awaiting(call, name)
        else:
            trace = self._add_request(request, call, name)
        self._latest = trace
        if response is not None:
            self._answer(trace, call, response)
        elif record.get("response"):
            raise ValueError("its response is of no known form")

    def is_awaiting(self) -> bool:
        return bool(self._latest and self._latest.response is None and self._stream is None)

    def end_stream(self) -> None:
        """Ends the stream whose events have lines of their own."""
        if self._stream:
            (stream, trace, call), self._stream = self._stream, None
            with call.log.skipping(call.line):
                self._answer(trace, call, stream.response())

    def _add_event(self, record: dict[str, Any], call: Call, name: str) -> bool:
        event = event_in(record) or (record if self._stream and record.get("type") == "error" else None)
        if event is None:
            return False
        if self._stream and not self._stream[0].takes(event):
            self.end_stream()
        self._stream = self._stream or (Stream(call.log), *self._awaiting(call, name))
        self._stream[0].add(event)
        return True

    def _awaiting(self, call: Call, name: str) -> tuple[Trace, Call]:
        """Returns the request of a response that has a line of its own."""
        if not (self._latest and self.is_awaiting()):
            self._latest = self._new(f"{name}#{call.line}", call.log)
            self._latest.calls.append(call)
        return self._latest, self._latest.calls[-1]

    def _answer(self, trace: Trace, call: Call, response: Response) -> None:
        call.response = response
        if trace.key and response.messages:
            key = _hash(trace.key + self._digest(response.messages[0], call.log))
            self._by_reply.setdefault(key, []).append(trace)
        if response.id:
            self._by_response_id[response.id] = trace

    def _new(self, id: str, log: Log) -> Trace:
        self.all.append(Trace(id, log))
        return self.all[-1]

    def _add_request(self, request: dict[str, Any], call: Call, name: str) -> Trace:
        history, previous_id = history_of(request), request.get("previous_response_id")
        digests = [self._digest(message, call.log) for message in history]
        keys = [repr(previous_id).encode()]
        for digest in digests:
            keys.append(_hash(keys[-1] + digest))
        trace = self._by_response_id.get(previous_id or "")
        if trace and trace.response and trace.response.id == previous_id:
            trace.remembered += [*trace.history, *trace.response.messages]
        else:
            trace = self._continued(request, keys) or self._new(f"{name}#{call.line}", call.log)
        if (filed := self._by_key.get(trace.key)) is not None:
            filed.pop(trace, None)
            if not filed:
                del self._by_key[trace.key]
        trace.request, trace.history, trace.key = request, history, keys[-1]
        self._by_key.setdefault(trace.key, {})[trace] = None
        call.length, call.model = len(trace.remembered) + len(history), request.get("model")
        trace.calls.append(call)
        return trace

    def _continued(self, request: dict[str, Any], keys: list[bytes]) -> Trace | None:
        # Only a retry repeats a request within one conversation.
        for each, _ in zip(reversed(self._by_key.get(keys[-1], {})), range(_RETRY_REACH), strict=False):
            if (each.response is None or each.response.error) and _settings(each.request) == _settings(
                request
            ):
                return each
        if request.get("previous_response_id"):
            return None
        for length in range(len(keys) - 2, 0, -1):
            if found := self._by_key.get(keys[length]):
                # One prompt may have had several replies.
                same = self._by_reply.get(keys[length + 1], [])
                while same:
                    if (each := same.pop(0)) in found:
                        return each
                return next(iter(found))
        return None

    def _digest(self, message: Any, log: Log) -> bytes:
        # Requests repeat their messages, and a hash costs far less than reading one.
        literal = _hash(ascii(message).encode())
        if literal not in self._digests:
            self._digests[literal] = _hash(log.comparable(ascii(_content(message))).encode())
        return self._digests[literal]


def _hash(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=16).digest()


def _settings(request: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in request.items() if name not in ("messages", "input", "contents")}


def _content(message: Any) -> Any:
    """What a message says, without ids, cache marks and the choice between a text and a block.

    Instructions are left out too, since they often change between requests, as when they state the time.
    """

    def said(part: Part) -> Any:
        if isinstance(part, ToolResultPart):
            return [said(each) for each in part.parts]
        return (
            (part.name, part.arguments)
            if isinstance(part, ToolCallPart)
            else getattr(part, "data", None) or part
        )

    entries: list[Entry] = []
    try:
        add_message(entries, message, 0)
    except MALFORMED:
        return message
    return [[each.role, *([] if each.role == "system" else map(said, each.parts))] for each in entries]

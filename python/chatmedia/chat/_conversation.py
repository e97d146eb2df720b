"""All that the two clients share: their options, and the turns that they run."""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any, Self, TypeVar, Unpack, get_args

from .._common.warning import warn
from ..errors import ConfigError, StoreError
from ..media import Media
from ..messages import MediaPart, Message, TextPart, Usage
from ..planning._estimate import Estimate
from ..planning._overflow import Overflow
from ..planning._planner import Planner
from ..providers._hidden_media import with_hidden_media_revealed
from ..providers._profiles import ProfileOptions
from ..snapshots import Snapshot
from ..store import FileStore, ObjectStore
from ..store._ids import checked_id, new_id
from ..store._message_json import parse_history
from ._effects import Blocking, Cancellable, Flow, Save, result_of
from ._events import Completed
from ._helper import Helper
from ._loss_warnings import LossWarnings
from ._model import Model, fallback_models
from ._options import Client, ClientOptions, CommitMode, Fallback, OverflowMode
from ._prompts import Attachment, original_of, user_message
from ._reply import Reply
from ._targets import Target
from ._tools import Tool
from ._turn import Turn
from ._upload_cache import UploadCache
from .saving._autosave import Autosave
from .saving._destination import saved_destination, without_route
from .saving._history import HistoryState
from .saving._journal import Journal
from .saving._steps import Steps
from .saving._unsent import UnsentMessages

T = TypeVar("T")


class _Conversation:
    def __init__(
        self,
        model: str,
        *,
        system: str | None = None,
        history: Iterable[Message] = (),
        store: FileStore | ObjectStore | None = None,
        id: str | None = None,
        api_key: str | Callable[[], str] | None = None,
        base_url: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = 600,
        max_retries: int = 2,
        max_tokens: int | None = None,
        temperature: float | None = None,
        extra_body: Mapping[str, Any] | None = None,
        max_steps: int | None = 20,
        profile: ProfileOptions | None = None,
        overflow: OverflowMode | Iterable[OverflowMode] = (),
        fallback: Fallback | Iterable[Fallback] = (),
        commit: CommitMode = "auto",
        metadata: Mapping[str, Any] | None = None,
        allow_http: bool = False,
        helper: Fallback | Client | None = None,
        keep_metadata: bool = False,
        cache: bool = False,
    ) -> None:
        """Starts a conversation. Nothing is sent yet.

        With "upload", the largest attachments are uploaded until the rest take half of the room. Each is uploaded
        once for an account, which is a base URL, a key, and any header that names an organisation, project or
        workspace. The snapshot remembers the file's id.

        With "omit", the choice depends only on the history and the model, so a restored conversation makes the same
        one. Earlier attachments that the model does not take are omitted too. If a provider answers that a request is
        too large, it is sent again with at most two thirds of its media, and the client keeps to that size. A new
        client does not know that size, so put a lasting cap in `profile`.

        With "convert", an attachment gets the room that the messages before it have left. Earlier conversions shrink
        only if a new attachment would otherwise not fit.

        Any of these changes what came before a thinking block. Anthropic is then asked to drop the stale blocks, and
        OpenAI drops them by itself.

        Args:
            model: A provider's prefix and a model's id, such as "anthropic:claude-sonnet-5-6".
            system: The system prompt.
            history: The messages to continue from.
            store: Saves each attachment when it is attached, and the conversation after every turn.
            id: The conversation's name in the store. By default a new one is generated.
            api_key: The key, or a function that returns it before each request. By default it is read from the
                provider's usual environment variable, unless `headers` has the host's sign-in header. An
                asynchronous client calls the function on a thread, and its exceptions reach the caller unchanged.
            base_url: The address, written as for the provider's own SDK. The system's certificates apply and, except
                to loopback, the proxy variables. Redirects are not followed.
            headers: HTTP headers to add to every request.
            timeout: The seconds to wait for a whole reply or, in `stream_chat`, for its next piece. An upload
                gets that long for each 100 MB. Above 21,333 `max_tokens`, Anthropic's reply is always fetched as a
                stream, and the time counts from its last event.
            max_retries: How often to repeat a request after a lost connection, a timeout, 408, 409, 429 or 5xx. The
                wait is 0.5 to 8 seconds, or what the provider asks for. If that is over a minute, there is no retry.
            max_tokens: The most tokens in a reply, thinking included. By default it is the provider's own, or 16,000
                for Anthropic.
            temperature: The sampling temperature. It is left out, with a warning, if the model takes none.
            extra_body: JSON to merge into every request. A value of None removes a key, and a list replaces the
                client's. Its "tools" join those of `set_tools`, unless they are empty or declare one of those.
            max_steps: The most replies in one turn, which limits a loop of tool calls. None sets no limit.
            profile: Values that override what is known of the model, such as {"max_images": 4}.
            overflow: What to do with media that exceeds a limit: "convert", "upload", "omit" or a list of them.
                By default such media is an error. With "convert", an attachment may be any common file.
            fallback: The models to try after a transient error. Each is a model string, or a mapping with
                "model" and any of `api_key`, `base_url`, `headers`, `allow_http`, `extra_body`, `profile`, `timeout`,
                `max_retries`, `max_tokens`, `temperature` and `cache`. Only the last five default to the client's.
                One that must omit media is used only if none can take it all. Each move is logged as a warning. If
                no model answers, the last error is raised, with notes on the others.
            commit: With "turn", a turn is kept whole or not at all. With "step", each step is kept as it ends, and
                `proceed` goes on after an interruption. "auto" is like "turn" until a tool starts, then like "step".
            metadata: Your own JSON, which is saved with the conversation. `resume` keeps it unless given another.
            allow_http: Lets the key go unencrypted to a server that is not on this machine.
            helper: With "convert", a second model that describes or transcribes what this one cannot take. It is a
                model string, a mapping as in `fallback`, or a client, whose history and tools are not used. `add`,
                `check`, `convert` and a dry run never ask it.
            keep_metadata: Sends the location and other metadata that attachments hold.
            cache: Asks for prompt caching, where a provider needs to be asked. Up to four breakpoints go into the
                request: after the last message, the system prompt, the previous request and the tools. A prompt under
                the model's minimum, 512 to 4,096 tokens, is not cached.
        """
        self._model = Model(
            model,
            api_key=api_key,
            allow_http=allow_http,
            base_url=base_url,
            headers=headers,
            timeout=timeout,
            max_retries=max_retries,
            max_tokens=max_tokens,
            temperature=temperature,
            extra_body=extra_body,
            profile=profile,
            cache=cache,
        )
        self._fallbacks = fallback_models(
            fallback,
            timeout=timeout,
            max_retries=max_retries,
            max_tokens=max_tokens,
            temperature=temperature,
            cache=cache,
        )
        # The text "false" from a file of settings must not send a location.
        if not isinstance(keep_metadata, bool):
            raise TypeError(f"keep_metadata is True or False, not {type(keep_metadata).__name__}")
        self._helper = (
            None if helper is None else _as_helper(helper, timeout=timeout, max_retries=max_retries)
        )
        self._planner = Planner(
            Overflow.of(overflow), keep_metadata, self._helper.profile if self._helper else None
        )
        if self._helper and not self._planner.overflow.convert:
            raise ConfigError('a helper converts attachments, so it needs overflow="convert"')
        self._warnings = LossWarnings()
        if max_steps is not None and max_steps < 1:
            raise ConfigError("max_steps must be at least 1, or None for no limit")
        if commit not in get_args(CommitMode):
            raise ConfigError(f'commit is "auto", "turn" or "step", not {commit!r:.60}')
        if not isinstance(system, str | None):
            raise TypeError(f"system is a str, not {type(system).__name__}")
        history = tuple(history)
        if not all(isinstance(message, Message) for message in history):
            raise TypeError("history holds Message objects, such as Message('user', 'Hello')")
        base = Snapshot(
            id=new_id() if id is None else checked_id(id), messages=[], metadata=_as_json(metadata)
        )
        unsent = UnsentMessages(self._model.profile, self._planner.overflow)
        self._journal = Journal(base, tuple(map(_upgraded, history)), self._model, system, unsent)
        self._use_store(None if store is None else Autosave(store, base.id))
        # The estimate is invalid once the history has been edited, so the count of edits is kept with it.
        self._estimate = 0, Estimate(self._model, system, self._planner)
        self._system = system
        self._max_steps = max_steps
        self._commit = commit
        self._tools: dict[str, Tool] = {}
        self._lacks_tools = False
        """Whether the conversation was restored with tools that have not been given again."""

    @classmethod
    def restore(
        cls,
        snapshot: Snapshot,
        *,
        model: str | None = None,
        store: FileStore | ObjectStore | None = None,
        id: str | None = None,
        **options: Unpack[ClientOptions],
    ) -> Self:
        """Continues from a snapshot, on its model or another. Keys, addresses and tools must be given again.

        With another `id`, the result is an independent copy. The options are those of the constructor.

        An address is a base URL's scheme, host, port and path. For `claude-local` it is the program and the variables
        that choose its server. The snapshot's `route` holds the scheme, host and port, and a hash that covers the
        path. A snapshot without a route is not checked.

        Raises:
            ConfigError: The address has changed since the snapshot, and neither `model` nor `base_url` is given.
        """
        if not (model or (snapshot.provider and snapshot.model)):
            raise ConfigError(f"the snapshot {snapshot.id} names no model; give one")
        id = id or snapshot.id
        revision = snapshot.revision if id == snapshot.id else None
        autosave = None if store is None else Autosave(store, id, revision)
        try:
            history = parse_history(snapshot.messages, snapshot.media)
            system = options.get("system", snapshot.system)
            if not isinstance(system, str | None):
                raise ValueError("its instructions are not text")
        except ValueError as error:
            raise ConfigError(f"the snapshot {snapshot.id} cannot be continued: {error}") from None
        if autosave:
            history = autosave.with_stored_media(history)
        destination = saved_destination(snapshot, history)
        saved_model = (
            destination.model_for(snapshot) if destination else f"{snapshot.provider}:{snapshot.model}"
        )
        options["system"] = system
        client = cls(model or saved_model, history=history, id=id, **options)
        if destination and not model and not client._model.address.is_explicit:
            destination.check(client._model, snapshot.id)
        journal = client._journal
        journal.usage = Usage(**{each.name: snapshot.usage.get(each.name, 0) for each in fields(Usage)})
        changes: dict[str, Any] = {"id": id, "messages": [], "media": []}
        if options.get("metadata") is not None:
            changes["metadata"] = journal.base.metadata
        journal.base = snapshot.model_copy(update=changes).model_copy(deep=True)
        journal.state = HistoryState.of(client.history, autosave.revision if autosave else revision)
        journal.uploads = UploadCache(snapshot.uploads)
        client._use_store(autosave)
        client._lacks_tools = bool(snapshot.tools)
        return client

    @classmethod
    def resume(
        cls,
        store: FileStore | ObjectStore,
        id: str,
        *,
        model: str | None = None,
        **options: Unpack[ClientOptions],
    ) -> Self:
        """Loads a conversation from a store, and keeps saving it there. The options are those of the constructor.

        No attachment is read until a request needs it. A conversation under 64 KiB of text is one JSON file that each
        save replaces. For a longer one, a save adds only what has changed. After `remove_media`, `rewind` or
        `restore`, the next save is whole, and checks every attachment.

        A turn holds its conversation against other clients. If its process is killed, the hold ends at once in a
        folder, and within 30 seconds in a bucket. After Ctrl-C, or an error in a save's last moment, the store may
        hold a rolled-back turn until the client's next save.

        Attachments that are no longer sent are read from the store, and raise `MediaMissingError` once the
        conversation is deleted and pruned.
        """
        stored = store.load(id)
        client = cls.restore(stored, model=model, store=store, **options)
        client._journal.follow(stored)
        return client

    def _use_store(self, autosave: Autosave | None) -> None:
        self._journal.autosave = autosave
        self._planner.store = autosave.core if autosave else None

    def snapshot(self) -> Snapshot:
        """Returns a copy of the conversation as a store would keep it."""
        state = self._journal.state
        return self._journal.snapshot_of(state.history, state.revision).model_copy(deep=True)

    @property
    def id(self) -> str:
        return self._journal.base.id

    @property
    def history(self) -> tuple[Message, ...]:
        return self._journal.state.history

    @property
    def usage(self) -> Usage:
        """The total usage, including turns that failed or were not kept."""
        return self._journal.usage

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._model.name} {self.id}, {len(self.history)} messages>"

    def set_tools(self, tools: Iterable[Callable[..., Any]]) -> None:
        """Lets the model call these functions, plain or async. Signatures and docstrings describe them.

        A tool may return these, alone or inside a list, dict, dataclass or model:

        - Text, or anything that can be JSON.
        - A `Media`, bytes or a `BytesIO`, which become an attachment.
        - A Pillow image, which becomes an upright PNG, or a JPEG if it was opened from one.
        - An MCP image, sound or resource, a data URI, or any object with a media type beside base64 in `data`, `blob`
          or `base64`, also inside JSON text. If the gate refuses it, the model is told why. An MCP result with
          `isError` is a failed call.
        - With `overflow="convert"`, the bytes of any file, or a `Path` that is alone or beside other values in a
          list. A list of nothing but paths, or a path in a dict, stays text.

        A call that a server sends twice in one reply runs once. If the model has nothing to add after its tools have
        run, `chat` returns what it said before them, which may be empty, and `ask` raises `ResponseError`.
        """
        made = list(map(Tool, tools))
        by_name = {tool.spec.name: tool for tool in made}
        if twice := [tool.spec.name for tool in made if by_name[tool.spec.name] is not tool]:
            raise ConfigError(f"two tools are called {twice[0]}")
        self._tools, self._lacks_tools = by_name, False
        self._journal.tools = [tool.spec for tool in made]

    def add(self, prompt: str, *media: Attachment) -> None:
        """Adds a message to the history without a request. It goes out with the next turn.

        It raises at once if the history with this message would pass one of the model's limits.
        """
        message = user_message(prompt, media, self._planner.overflow.convert)
        # The estimate is read first, so that it cannot be ahead of the history.
        (edits, estimate), state = self._estimate, self._journal.state
        if edits != state.edits:
            estimate = estimate.emptied()
        with self._trimming():
            self._estimate = state.edits, estimate.check(state.history, message)
            self._journal.add(message)

    def check(self, prompt: str, *media: Attachment) -> None:
        """Raises any error that a turn with this message would raise before sending. Nothing is sent or changed.

        Give the turn the same `Media`, so that the file is read once. A wrong key or an outage shows only in the turn
        itself.
        """
        message = user_message(prompt, media, self._planner.overflow.convert)
        with self._trimming():
            result_of(self._new_turn(message, None, stream=True).check())

    def remove_media(self, media: Attachment) -> None:
        """Takes every copy of an attachment out of the history for good, leaving a note in its place."""
        with self._trimming():
            self._journal.remove_media(original_of(media))

    def rewind(self, turns: int = 1) -> tuple[Message, ...]:
        """Takes the last turns out of the history and the store, and returns their messages.

        A turn begins at each message of the user, also one from `add`. What its tools did is not undone.
        """
        with self._trimming():
            return self._journal.rewind(turns)

    @contextmanager
    def _trimming(self) -> Iterator[None]:
        """Afterwards, has the planner let go of the messages that are not in the history."""
        try:
            yield
        finally:
            self._planner.trim(self.history)

    def _turn(
        self, prompt: str, media: Sequence[Attachment], remember: bool, target: Target | None = None
    ) -> Flow[Any]:
        """A turn that returns only the text or, with a target, the value."""
        try:
            reply = yield from self._send(prompt, media, remember, target)
        except StoreError as error:
            if error.reply:
                error.reply = error.reply.value if target else error.reply.text
            raise
        if reply.media and not remember:
            warn(f"{reply.model} made media, which is lost with remember=False; use send, which returns it")
        return reply.value if target else reply.text

    def _stream(self, prompt: str, media: Sequence[Attachment], remember: bool) -> Flow[None]:
        try:
            reply = yield from self._send(prompt, media, remember, stream=True)
        except StoreError as error:
            error.reply = error.reply and error.reply.text
            raise
        yield Completed(reply.text, reply.usage, reply)

    def _send(
        self,
        prompt: str,
        media: Sequence[Attachment],
        remember: bool,
        target: Target | None = None,
        retries: int = 0,
        stream: bool = False,
    ) -> Flow[Reply[Any]]:
        _check_retries(retries, target)
        read = partial(user_message, prompt, media, self._planner.overflow.convert)
        is_read = all(isinstance(each, Media | MediaPart | TextPart) for each in media)
        message = read() if is_read else (yield Cancellable(read))
        with self._trimming():
            if not remember:
                return (yield from self._new_turn(message, target, stream, retries).run())
            return (yield from self._holding(self._kept_turn(message, target, stream, retries)))

    def _kept_turn(
        self, message: Message, target: Target | None, stream: bool, retries: int
    ) -> Flow[Reply[Any]]:
        if (autosave := self._journal.autosave) and message.media:
            yield Blocking(partial(autosave.put, message))
        turn = self._new_turn(message, target, stream, retries)
        if self._commit == "step":
            turn.steps = Steps(self._journal)
        elif self._commit == "auto":
            turn.steps_after_tool = Steps(self._journal)
        reply = yield from turn.run()
        yield from self._keep(turn, reply)
        return reply

    def _holding(self, flow: Flow[T]) -> Flow[T]:
        """Runs a turn while no other client can change the stored conversation."""
        if not (autosave := self._journal.autosave):
            return (yield from flow)
        hold = yield Blocking(autosave.begin_turn)
        try:
            return (yield from flow)
        finally:
            # A flow that is being closed can wait for nothing, so this call blocks. On S3 it is one request.
            hold.close()

    def _proceed(self, target: Target | None, retries: int) -> Flow[Reply[Any]]:
        _check_retries(retries, target)
        if self._lacks_tools:
            raise ConfigError("a snapshot holds no functions, so give the tools to set_tools before proceed")
        with self._trimming():
            return (yield from self._holding(self._stopped_turn(target, retries)))

    def _stopped_turn(self, target: Target | None, retries: int) -> Flow[Reply[Any]]:
        steps = Steps(self._journal)
        history, added = yield Blocking(steps.take_over)
        turn = self._new_turn(added[0], target, stream=False, retries=retries)
        turn.history, turn.added, turn.steps = history, added, steps
        reply = yield from turn.run()
        yield from self._keep(turn, reply)
        return reply

    def _keep(self, turn: Turn, reply: Reply[Any]) -> Flow[None]:
        journal, token = self._journal, object()
        append = partial(journal.append_turn, turn.added, turn.not_inline, token)
        try:
            if turn.steps:
                yield from turn.keep()
                yield Blocking(partial(journal.release, turn.not_inline))
            elif journal.autosave:
                yield Save(append, partial(journal.roll_back, token))
            else:
                append(threading.Event())
        except StoreError as error:
            error.reply = reply
            raise

    def _new_turn(self, message: Message, target: Target | None, stream: bool, retries: int = 0) -> Turn:
        return Turn(
            model=self._model,
            fallbacks=self._fallbacks,
            planner=self._planner,
            helper=self._helper,
            uploads=self._journal.uploads,
            warnings=self._warnings,
            system=self._system,
            history=self.history,
            added=[message],
            tools=self._tools,
            max_steps=self._max_steps,
            target=target,
            retries=retries,
            stream=stream,
            on_usage=self._journal.add_usage,
        )

    def _answer_as_helper(self, message: Message, on_usage: Callable[[Usage], None]) -> Flow[Reply[Any]]:
        """Answers one message without this conversation's history and tools, and keeps nothing."""

        def count(usage: Usage) -> None:
            self._journal.add_usage(usage)
            on_usage(usage)

        planner = Planner(replace(self._planner.overflow, convert=True), self._planner.keep_metadata)
        turn = self._new_turn(message, None, stream=False)
        return replace(turn, planner=planner, helper=None, history=(), tools={}, on_usage=count).run()


def _as_helper(helper: Fallback | Client, **shared: Any) -> Helper:
    if not isinstance(helper, _Conversation):
        options = dict(helper) if isinstance(helper, Mapping) else {"model": helper}
        if not isinstance(options.get("model"), str):
            raise ConfigError(
                "a helper is a model string, a mapping with a model and its options, or a client"
            )
        helper = _Conversation(**shared | options)
    return Helper(helper._model.name, helper._model.profile, helper._answer_as_helper)


def _upgraded(message: Message) -> Message:
    """Returns a message that any version has stored, in today's form."""
    return with_hidden_media_revealed(without_route(message))


def _check_retries(retries: int, target: Target | None) -> None:
    if retries < 0 or (retries and not target):
        raise ValueError(
            "retries counts the invalid answers to ask for again, so it needs a target and cannot be negative; "
            "the client's max_retries is for transient errors"
        )


def _as_json(metadata: Mapping[str, Any] | None) -> Any:
    """Returns a copy as a store would give it back. What cannot be saved fails now, before a reply is paid for."""
    if not isinstance(metadata, Mapping | None):
        raise TypeError(f"metadata is a dict, not {type(metadata).__name__}")
    try:
        return json.loads(json.dumps(dict(metadata or {}), allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(f"metadata is saved as JSON, so convert its values first: {error}") from None

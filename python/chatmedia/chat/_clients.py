"""The two clients. They differ only in how they wait: one blocks, and the other awaits."""

from collections.abc import AsyncGenerator, Generator
from typing import TYPE_CHECKING, Any, TypeVar, overload

from ._conversation import _Conversation
from ._effects import events_of, events_of_async, result_of, result_of_async
from ._events import Event
from ._prompts import Attachment
from ._reply import Reply
from ._targets import Target

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class ChatClient(_Conversation):
    """A conversation with a model.

    A turn joins the history whole or not at all, until a tool starts; from then on each step is kept. `__init__` explains
    the arguments.

    It also works inside a running event loop, in threads and after `fork`.
    """

    def chat(self, prompt: str, *media: Attachment, remember: bool = True) -> str:
        """Sends a message, runs the tools that the model calls, and returns its answer.

        The text goes first, then the attachments in order. With `remember=False`, the turn sees the history but is
        not added to it.
        """
        return str(result_of(self._turn(prompt, media, remember)))

    @overload
    def ask(self, prompt: str, target: type[T], *media: Attachment, remember: bool = True) -> T: ...
    @overload
    def ask(self, prompt: str, target: "TypeForm[T]", *media: Attachment, remember: bool = True) -> T: ...
    @overload
    def ask(self, prompt: str, target: object, *media: Attachment, remember: bool = True) -> Any: ...
    def ask(self, prompt: str, target: object, *media: Attachment, remember: bool = True) -> Any:
        """Like `chat`, with a validated answer. `target` is any type that pydantic knows, or a JSON Schema.

        The schema is rewritten to the provider's subset, and the answer is turned back and validated against the
        original. So maps, tuples and recursion work on every provider. A bound that the provider cannot enforce is
        described to the model, and an answer that breaks it raises `ResponseError`.
        """
        return result_of(self._turn(prompt, media, remember, Target(target)))

    @overload
    def send(
        self, prompt: str, *media: Attachment, target: None = None, retries: int = 0, remember: bool = True
    ) -> Reply[None]: ...
    @overload
    def send(
        self, prompt: str, *media: Attachment, target: type[T], retries: int = 0, remember: bool = True
    ) -> Reply[T]: ...
    @overload
    def send(
        self, prompt: str, *media: Attachment, target: "TypeForm[T]", retries: int = 0, remember: bool = True
    ) -> Reply[T]: ...
    @overload
    def send(
        self, prompt: str, *media: Attachment, target: object, retries: int = 0, remember: bool = True
    ) -> Reply[Any]: ...
    def send(
        self, prompt: str, *media: Attachment, target: object = None, retries: int = 0, remember: bool = True
    ) -> Reply[Any]:
        """Like `chat`, or with a `target` like `ask`, but returns a `Reply` with generated media and usage.

        An answer that does not match `target` is asked for again, with the reason, up to `retries` times.

        The history keeps only the valid answer. Refusals and cut-off replies are not retried, and retries do not
        count as steps.
        """
        return result_of(self._send(prompt, media, remember, _target(target), retries))

    @overload
    def proceed(self, *, target: None = None, retries: int = 0) -> Reply[None]: ...
    @overload
    def proceed(self, *, target: type[T], retries: int = 0) -> Reply[T]: ...
    @overload
    def proceed(self, *, target: "TypeForm[T]", retries: int = 0) -> Reply[T]: ...
    @overload
    def proceed(self, *, target: object, retries: int = 0) -> Reply[Any]: ...
    def proceed(self, *, target: object = None, retries: int = 0) -> Reply[Any]:
        """Goes on with a turn that has stopped, and keeps each step. No tool call that has started runs again.

        It has `max_steps` new replies. Tools and a `target` are not saved, so give them again after `resume`.

        Each call has a placeholder for its result until it returns, so a stopped conversation can also be viewed,
        exported or continued with a new message. The model is then told which calls were not run. If a save fails, no
        further tool starts, and the next save writes the step.

        Raises:
            ValueError: The history is empty, or ends with an answer.
        """
        return result_of(self._proceed(_target(target), retries))

    def stream_chat(
        self, prompt: str, *media: Attachment, remember: bool = True
    ) -> Generator[Event, None, None]:
        """Like `chat`, but yields events. Its answer is kept only if they are read up to `Completed`."""
        return events_of(self._stream(prompt, media, remember))


class AsyncChatClient(_Conversation):
    """`ChatClient` for asyncio.

    The methods that make a request are awaitable, and the others are the same. `__init__` explains the arguments.

    A task that is cancelled during a save waits for the save and rolls it back. Cancelling does not stop a method
    that runs in `asyncio.to_thread`.
    """

    async def chat(self, prompt: str, *media: Attachment, remember: bool = True) -> str:
        """Sends a message, runs the tools that the model calls, and returns its answer."""
        return str(await result_of_async(self._turn(prompt, media, remember)))

    @overload
    async def ask(self, prompt: str, target: type[T], *media: Attachment, remember: bool = True) -> T: ...
    @overload
    async def ask(
        self, prompt: str, target: "TypeForm[T]", *media: Attachment, remember: bool = True
    ) -> T: ...
    @overload
    async def ask(self, prompt: str, target: object, *media: Attachment, remember: bool = True) -> Any: ...
    async def ask(self, prompt: str, target: object, *media: Attachment, remember: bool = True) -> Any:
        """Like `chat`, with a validated answer. `target` is any type that pydantic knows, or a JSON Schema."""
        return await result_of_async(self._turn(prompt, media, remember, Target(target)))

    @overload
    async def send(
        self, prompt: str, *media: Attachment, target: None = None, retries: int = 0, remember: bool = True
    ) -> Reply[None]: ...
    @overload
    async def send(
        self, prompt: str, *media: Attachment, target: type[T], retries: int = 0, remember: bool = True
    ) -> Reply[T]: ...
    @overload
    async def send(
        self, prompt: str, *media: Attachment, target: "TypeForm[T]", retries: int = 0, remember: bool = True
    ) -> Reply[T]: ...
    @overload
    async def send(
        self, prompt: str, *media: Attachment, target: object, retries: int = 0, remember: bool = True
    ) -> Reply[Any]: ...
    async def send(
        self, prompt: str, *media: Attachment, target: object = None, retries: int = 0, remember: bool = True
    ) -> Reply[Any]:
        """Like `chat`, or with a `target` like `ask`, but returns a `Reply` with generated media and usage.

        An answer that does not match `target` is asked for again, with the reason, up to `retries` times.
        """
        return await result_of_async(self._send(prompt, media, remember, _target(target), retries))

    @overload
    async def proceed(self, *, target: None = None, retries: int = 0) -> Reply[None]: ...
    @overload
    async def proceed(self, *, target: type[T], retries: int = 0) -> Reply[T]: ...
    @overload
    async def proceed(self, *, target: "TypeForm[T]", retries: int = 0) -> Reply[T]: ...
    @overload
    async def proceed(self, *, target: object, retries: int = 0) -> Reply[Any]: ...
    async def proceed(self, *, target: object = None, retries: int = 0) -> Reply[Any]:
        """Goes on with a turn that has stopped, and keeps each step. No tool call that has started runs again.

        Raises:
            ValueError: The history is empty, or ends with an answer.
        """
        return await result_of_async(self._proceed(_target(target), retries))

    def stream_chat(
        self, prompt: str, *media: Attachment, remember: bool = True
    ) -> AsyncGenerator[Event, None]:
        """Like `chat`, but yields events. Its answer is kept only if they are read up to `Completed`."""
        return events_of_async(self._stream(prompt, media, remember))


def _target(target: object) -> Target | None:
    return None if target is None else Target(target)

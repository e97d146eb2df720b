"""Starts the viewer on loopback."""

from __future__ import annotations

import gc
import secrets
from collections.abc import Callable
from typing import TYPE_CHECKING

from .._common.arguments import Readable, StrPath
from .._common.extras import missing_extra
from .._common.failures import FailureLog
from .._common.progress import ProgressFunction
from ..errors import ConfigError, StoreError
from ..snapshots import Snapshot
from ..transcripts._arguments import StoreArgument, StoreGetter, store_getter

if TYPE_CHECKING:
    from ..catalog import Catalog
    from ..store import FileStore, ObjectStore
    from ._logs import Logs

SECONDS_TO_FINISH = 1
# Reading a log makes many objects and little garbage, so Python's usual 700 would waste a tenth of the time.
OBJECTS_BETWEEN_COLLECTIONS = 20_000


def serve(
    *sources: StrPath | Readable | Snapshot,
    store: StoreArgument = None,
    port: int = 0,
    on_listening: Callable[[str], object] = print,
    at: tuple[str, int] | None = None,
    browser: bool = False,
    redact: bool = True,
    progress: ProgressFunction | None = None,
) -> None:
    """Serves the viewer on loopback until Ctrl-C. It needs the extra `serve`.

    It answers only as localhost, at an address whose random token is new for each run. It serves only media that
    passes the gate, and tells the browser to cache nothing. In a folder it lists agents' databases and exports, and
    the files that have .json, .jsonl, .ndjson or .eval among their suffixes. A page shows the first 20,000 characters
    of a text and 5,000 of a folded part, with a link to the whole.

    Args:
        sources: Logs, folders of logs, `archive:NAME` and saved conversations. With none, the whole store is shown.
        store: The store, or a function that opens it when it is needed.
        port: 0 takes any free one.
        on_listening: Gets the address to open in a browser.
        at: A conversation's id and the index of an event, at which a single log is opened.
        browser: Whether to open the address, if this machine has a browser.
        redact: Whether to mask keys and passwords.
        progress: Gets the bytes that the catalog has read before the viewer starts, and their total.
    """
    try:
        from .._serving._connections import connection_limit
        from .._serving._listener import listen, run, url_of
        from ._app import App
    except ModuleNotFoundError as error:
        raise missing_extra("the viewer", "serve", error) from error
    from ..catalog import Catalog
    from ._browser import has_browser, open_in_browser
    from ._logs import Logs

    get_store = store_getter(store)
    catalog = Catalog(sources or _whole_store(get_store), store=get_store, progress=progress)
    logs = Logs(catalog, redact)
    try:
        listener = listen(("127.0.0.1", port))
    except OSError as error:
        raise ConfigError(f"cannot listen on port {port}: {error}; name another port, or none") from None
    with listener:
        token = secrets.token_urlsafe(16)
        app, path = App(catalog, logs, token), f"/{token}/{_first_page(catalog, logs, at)}"
        catalog._progress = None
        on_listening(url_of(listener) + path)
        if browser and has_browser():
            open_in_browser(f"{url_of(listener)}/{app.invite(path)}/")
        thresholds = gc.get_threshold()
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        try:
            # Uvicorn would print a traceback for each player that is still connected at the end.
            run(app, listener, connection_limit(), SECONDS_TO_FINISH, quiet=True)
        finally:
            gc.set_threshold(*thresholds)


def _whole_store(get_store: StoreGetter) -> FileStore | ObjectStore:
    try:
        return get_store()
    except StoreError as error:
        raise StoreError(f"{error}; or name the logs to view") from None


def _first_page(catalog: Catalog, logs: Logs, at: tuple[str, int] | None) -> str:
    """Returns the address of a single log, or that of the list. It starts to read what that page shows."""
    from ..transcripts._display import place_of
    from ._logs import key_of

    if not (source := logs.only_source()):
        catalog._run(lambda _: None, FailureLog())
        return ""
    key = key_of(source.kind, source.address)
    if at is None:
        logs.read_ahead(source)
        return f"{key}/1/"
    for number, layout in enumerate(logs.opened(source, refresh=False).layouts, 1):
        if layout.conversation.id == at[0]:
            block = "{}.{}".format(*place_of(layout.conversation, at[1]))
            return f"{key}/{number}/?at={block}#m{block}"
    raise ValueError(f"there is no conversation {at[0]!r} in {source.address}; search again")

"""Answers each address with a page or with bytes. All of it runs in worker threads."""

import re
from bisect import bisect_left
from collections.abc import Callable
from itertools import groupby
from threading import Lock
from typing import Any, NamedTuple

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response

from .. import _core
from .._common.cache import LruCache
from ..catalog import Catalog
from ..catalog._schema import utf_8
from ..catalog._sources import Source
from . import _excerpts, _previews
from ._attachments import figure, media_of
from ._downloads import Download, response_for
from ._errors import missing
from ._layout import Layout
from ._logs import Logs, OpenLog, name_of
from ._overview import ROWS, TILES, Overview
from ._search import matches
from ._templates import Pager, paged, rendered, static_file

LONGEST_QUERY = 500
PDF_PAGES = 10
PROMPTS_IN_OUTLINE = 200
# A player asks for many ranges of one file, which is then decoded only once.
PLAYING_BYTES = 48_000_000
STATIC = {
    "viewer.css": "text/css",
    "viewer.js": "text/javascript",
    "follow.js": "text/javascript",
    "icon.svg": "image/svg+xml",
}

_CONVERSATION = re.compile(r"([0-9a-f]{16})/([1-9][0-9]{0,8})/([a-z]*)(?:/([0-9.]{1,20}))?")


class OpenConversation(NamedTuple):
    """The conversation that an address names."""

    key: str
    source: Source
    log: OpenLog
    number: int
    layout: Layout


class Routes:
    def __init__(self, catalog: Catalog, logs: Logs, root: str) -> None:
        self._logs, self._root, self._overview = logs, root, Overview(catalog, logs, root)
        self._playing, self._decoding = LruCache[Download](PLAYING_BYTES), Lock()
        self._pages: dict[str, Callable[[Request, OpenConversation], Response]] = {
            "": self._messages,
            "gallery": self._gallery,
            "search": self._matches,
            "conversations": self._conversations,
        }
        self._parts: dict[str, Callable[[Request, OpenConversation, str], Response]] = {
            "attachment": self._attachment,
            "media": self._media,
            "preview": self._preview,
            "text": self._text,
        }

    def respond(self, request: Request, path: str) -> Response:
        if path in ("", "gallery"):
            tab, page = "tiles" if path else "list", _number(request, "page")
            return HTMLResponse(self._overview.page(tab, request.query_params, _query(request), page))
        if path in STATIC:
            return Response(static_file(path), media_type=STATIC[path])
        if found := _CONVERSATION.fullmatch(path):
            key, number, name, id = found.groups()
            if id is None and name == "version":
                return PlainTextResponse(self._logs.current(self._logs.source(key)).version)
            if id is None and name in self._pages:
                return self._pages[name](request, self._open(key, int(number), refresh=True))
            if id and name in self._parts:
                return self._parts[name](request, self._open(key, int(number), refresh=False), id)
        raise missing("such page")

    def error_page(self, status: int, message: str) -> Response:
        return HTMLResponse(rendered("error", root=self._root, query="", message=message), status)

    def _open(self, key: str, number: int, *, refresh: bool) -> OpenConversation:
        source = self._logs.source(key)
        log = self._logs.opened(source, refresh=refresh)
        if number > len(log.layouts):
            name = name_of(source)
            raise missing(f"conversation {number} in {name}" if log.layouts else f"message in {name} yet")
        return OpenConversation(key, source, log, number, log.layouts[number - 1])

    def _page(self, template: str, request: Request, opened: OpenConversation, **values: Any) -> Response:
        values |= {
            "root": self._root,
            "here": f"{self._root}{opened.key}/{opened.number}/",
            "tab": template,
        }
        query = _query(request)
        return HTMLResponse(rendered(template, opened=opened, layout=opened.layout, query=query, **values))

    def _messages(self, request: Request, opened: OpenConversation) -> Response:
        layout, at = opened.layout, request.query_params.get("at")
        wanted = layout.page_count if at == "end" else layout.page_of(at) if at else _number(request, "page")
        pager = Pager.of(wanted, layout.page_count)
        blocks = layout.page(pager.number)
        messages = [(number, list(group)) for number, group in groupby(blocks, lambda block: block.message)]
        first = bisect_left(
            layout.prompts, blocks[0].message if blocks else 0, key=lambda block: block.message
        )
        prompts = layout.prompts[max(0, first - PROMPTS_IN_OUTLINE // 4) :][:PROMPTS_IN_OUTLINE]
        return self._page("messages", request, opened, messages=messages, prompts=prompts, pager=pager)

    def _gallery(self, request: Request, opened: OpenConversation) -> Response:
        return self._page(
            "gallery", request, opened, page=paged(opened.layout.media, _number(request, "page"), TILES)
        )

    def _matches(self, request: Request, opened: OpenConversation) -> Response:
        hits = []
        if text := _query(request):
            query = _core.Query(utf_8(text))
            hits = [
                hit
                for number, each in enumerate(opened.log.layouts, 1)
                for hit in matches(query, number, each)
            ]
        page = paged(hits, _number(request, "page"), ROWS)
        return self._page("matches", request, opened, page=page, total=len(hits))

    def _conversations(self, request: Request, opened: OpenConversation) -> Response:
        page = paged(opened.log.layouts, _number(request, "page", (opened.number - 1) // ROWS + 1), ROWS)
        return self._page("conversations", request, opened, page=page)

    def _attachment(self, request: Request, opened: OpenConversation, id: str) -> Response:
        block = opened.layout.block(id)
        shown, index = figure(block, opened.layout.log), opened.layout.media.index(block)
        page = paged(range(1, shown.pages + 1), _number(request, "page"), PDF_PAGES)
        values = {"index": index, "gallery_page": index // TILES + 1}
        return self._page("attachment", request, opened, item=block, shown=shown, page=page, **values)

    def _media(self, request: Request, opened: OpenConversation, id: str) -> Response:
        key = opened.source.key, opened.log.version, opened.number, id
        with self._decoding:
            if not (download := self._playing.get(key)):
                media = media_of(opened.layout.block(id), opened.layout.log)
                download = Download(
                    media.read(), media.mime_type, media.name or f"message-{id.replace('.', '-')}"
                )
                if media.kind in ("audio", "video"):
                    self._playing.put(key, download, media.size)
        return response_for(download, request.headers)

    def _preview(self, request: Request, opened: OpenConversation, id: str) -> Response:
        side = _previews.SMALL if "small" in request.query_params else _previews.LARGE
        media = media_of(opened.layout.block(id), opened.layout.log)
        data, mime_type = _previews.preview(media, side, _number(request, "page"))
        return Response(data, media_type=mime_type)

    def _text(self, request: Request, opened: OpenConversation, id: str) -> Response:
        layout = opened.layout
        block = layout.block(id)
        parts = [block.part] if "." in id else layout.entries[int(id) - 1].parts
        text = "\n\n".join(filter(None, (_excerpts.whole(part, layout.log) for part in parts)))
        return PlainTextResponse(text.encode(errors="backslashreplace"))


def _query(request: Request) -> str:
    return " ".join(request.query_params.get("q", "")[:LONGEST_QUERY].split())


def _number(request: Request, name: str, default: int = 1) -> int:
    text = request.query_params.get(name, "")
    return int(text) if re.fullmatch(r"[1-9][0-9]{0,8}", text) else default

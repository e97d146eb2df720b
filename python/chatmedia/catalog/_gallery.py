"""Lists the media of a selection, each file once."""

from typing import NamedTuple

from ..store.archive._names import from_core
from ._database import Connection
from ._filters import Conditions


class GalleryItem(NamedTuple):
    """The latest place of a media file."""

    source_kind: str
    source: str
    conversation: int
    """Its number in the source, from 0."""
    block: str
    title: str | None
    mime_type: str
    time: int


def gallery(connection: Connection, conditions: Conditions) -> list[GalleryItem]:
    """Returns each media file of the selection once, the latest first."""
    rows = connection.execute(
        f"SELECT s.kind, s.address, c.number, m.message || '.' || m.block, {conditions.title}, m.mime_type, max(m.time) "
        "FROM media m JOIN conversations c ON c.id = m.conversation JOIN sources s ON s.id = c.source "
        f"WHERE {conditions.where} AND {conditions.within('m.time')} GROUP BY m.hash "
        "ORDER BY 7 DESC, c.id, m.message DESC, m.block DESC",
        conditions.values,
    )
    return [GalleryItem(kind, from_core(address), *rest) for kind, address, *rest in rows]

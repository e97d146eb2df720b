"""Chooses the pages of a PDF that go as images, and makes those images within the room."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import PurePath
from typing import NamedTuple

from PIL import Image

from ...media import Media
from ...providers._limits import base64_size
from .._process import Worker, picture_of
from .._result import BYTES_AROUND_MEDIA
from .._spec import USEFUL_SIDE, OverBudgetError, Spec
from ..images._pipeline import encoded_within
from ..images._tiles import tile_count, tiles_of
from ..worker._protocol import Page
from ._pdf_workers import Workers

# This is 144 dots per inch, at which footnotes are legible.
PIXELS_PER_POINT = 2
LEAST_PAGE_SIDE = 1000
# Below this, a page's ordinary text cannot be read.
LEGIBLE_SIDE = 800
# A full page at that side takes about this much base64.
LEAST_PAGE_BYTES = 100_000
MAX_PAGE_PIXELS = 40_000_000
PAGES_PER_WORKER = 4


class Layout(NamedTuple):
    side: int
    """The longer side of the page's picture."""
    tiles: int


class PageImages(NamedTuple):
    tiles: tuple[Media, ...]
    """One image of the whole page, unless the page is very long."""
    size: tuple[int, int]
    is_shrunk: bool


def by_need(pages: Sequence[Page]) -> list[Page]:
    """Returns the pages that need an image: scans in their order, then pages with figures, the largest first."""
    figures = [page for page in pages if page.figure and not page.is_scan]
    return [page for page in pages if page.is_scan] + sorted(figures, key=lambda page: -page.figure)


def chosen(pages: Sequence[Page], spec: Spec, images: int, room: int) -> list[Page]:
    """All pages if they fit, and else as many as fit of those that need an image. The neediest come first."""
    images = min(images, max(room // LEAST_PAGE_BYTES, 1))
    needy = by_need(pages)
    if sum(_layout(page, spec).tiles for page in pages) <= images:
        return needy + [page for page in pages if not (page.is_scan or page.figure)]
    return first_within(needy, spec, images)


def first_within(pages: Sequence[Page], spec: Spec, images: int) -> list[Page]:
    taken = []
    for page in pages:
        if (tiles := _layout(page, spec).tiles) <= images:
            taken.append(page)
            images -= tiles
    return taken


def drawn(
    workers: Workers, pages: Sequence[Page], label: str, spec: Spec, room: int
) -> dict[int, PageImages]:
    """Makes the images of these pages, by their numbers, until the room is used up."""
    layouts = {page.number: _layout(page, spec) for page in pages}
    # Each image's share is fixed in advance, so the result does not depend on which worker is faster.
    share = room / max(sum(layout.tiles for layout in layouts.values()), 1) - BYTES_AROUND_MEDIA

    def draw(worker: Worker, numbers: Sequence[int]) -> Iterator[PageImages | None]:
        for number, pixels in worker.run(
            "pdf._pdfium", "pages", [(each, layouts[each].side) for each in numbers]
        ):
            stem = f"{PurePath(label).stem}-page-{number}"
            try:
                yield _images(picture_of(pixels), layouts[number].tiles, stem, spec, share)
            except OverBudgetError:
                yield None

    made = {}
    with closing(workers.map(draw, list(layouts), PAGES_PER_WORKER)) as results:
        for number, images in zip(layouts, results, strict=True):
            if images:
                room -= sum(base64_size(tile) + BYTES_AROUND_MEDIA for tile in images.tiles)
                if room < 0:
                    break
                made[number] = images
    return made


def _layout(page: Page, spec: Spec) -> Layout:
    short, long = sorted(max(side, 1) for side in page.size)
    max_side = spec.tile_caps().side
    scale = min(PIXELS_PER_POINT, USEFUL_SIDE / short, math.sqrt(MAX_PAGE_PIXELS / (short * long)))
    tiles = tile_count((short * scale, long * scale), max_side)
    side = long * scale if tiles > 1 else min(max(long * scale, LEAST_PAGE_SIDE), max_side)
    return Layout(round(side), tiles)


def _images(picture: Image.Image, count: int, stem: str, spec: Spec, share: float) -> PageImages:
    tiles, is_shrunk = [], False
    for index, tile in enumerate(tiles_of(picture, count), 1):
        media = _encoded(tile, f"{stem}-tile-{index}" if count > 1 else stem, spec, share)
        is_shrunk |= max(media.width or 0, media.height or 0) < min(max(tile.size), LEAST_PAGE_SIDE)
        tiles.append(media)
    return PageImages(tuple(tiles), picture.size, is_shrunk)


def _encoded(picture: Image.Image, stem: str, spec: Spec, share: float) -> Media:
    red, green, blue = picture.split()
    # A page that is mostly one exact shade is drawn text, for which PNG is smaller and sharper. Others are scans.
    source_type = "image/png" if max(green.histogram()) > 0.6 * green.width * green.height else "image/jpeg"
    if red.tobytes() == green.tobytes() == blue.tobytes():
        picture = green
    try:
        return encoded_within(picture, source_type, stem, stem, spec, spec.tile_caps(share), LEGIBLE_SIDE)
    except OverBudgetError:
        # The page takes more than its share, in the hope that other pages need less.
        caps = spec.tile_caps(spec.limits.base64_bytes)
        caps = caps._replace(side=min(caps.side, LEGIBLE_SIDE))
        return encoded_within(picture, "image/jpeg", stem, stem, spec, caps, LEGIBLE_SIDE)

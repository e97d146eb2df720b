"""Converts a PDF to the text of its pages, with an image of each page or of those that need one."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from ..._common.remedies import HELPER, PAGES, Advice
from ..._common.units import counted
from ...errors import MediaLimitError, MediaRejectedError, MediaUnsupportedError
from ...media import Media
from ...messages import MediaPart, TextPart
from .._process import Worker
from .._result import Conversion, ConvertedPart, HelperPart
from .._spec import MAX_IMAGES, MAX_PAGES, OverBudgetError, Spec
from ..images._tiles import tiles_in_words
from ..worker._protocol import Page, PdfSummary
from . import _pdf_images
from ._pdf_images import PageImages
from ._pdf_workers import Workers

# Each image that goes to the helper is a request that is paid for.
MAX_READ_PAGES = 100
MAX_DESCRIBED_PAGES = 20
HELPER_IMAGE_BYTES = 800_000
PAGES_PER_WORKER = 40
# The first lines and the losses take no more than this.
HEADER_BYTES = 1000
NAMES_SHOWN = 10


def converted(media: Media, spec: Spec) -> Conversion:
    label, stated = media.name or "the PDF", media.pages or 0
    if spec.pages and max(spec.pages) > stated:
        raise ValueError(f"{label} has {counted(stated, 'page')}, so no page {max(spec.pages)}")
    with closing(Workers(media, spec)) as workers:
        _check_count(label, len(spec.pages) if spec.pages else stated)
        (summary,) = workers.map(_summary, [media])
        numbers = list(dict.fromkeys(spec.pages or range(1, summary.pages + 1)))
        _check_count(label, len(numbers))
        if not numbers:
            raise MediaRejectedError(f"{label} has no page that can be read; get or export it again")
        pages, room = _read(workers, numbers, label, spec)
        shown = _shown(workers, pages, label, spec, room)
        helped = _helped(workers, [page for page in pages if page.number not in shown], label, spec)
    if not (shown or helped):
        _check_text(pages, label, spec)
    losses = [*_page_losses(pages, shown, helped, label, spec), *_file_losses(summary, pages, label, spec)]
    if not spec.pages and len(pages) < stated:
        losses.append(
            f"only {len(pages)} of the {stated} pages of {label} can be read; get or export it again"
        )
    subject = f"{label} has {counted(stated if spec.pages else len(pages), 'page')}"
    header = [f"{subject}. {_form_in_words(numbers, len(shown), bool(helped), spec)}.", *losses]
    parts = (TextPart("\n".join(f"[{line}]" for line in header)), *_parts(pages, shown, helped))
    return Conversion(parts, tuple(losses))


def _check_count(label: str, pages: int) -> None:
    if pages > MAX_PAGES:
        cause = f"{label}: {counted(pages, 'page')} are more than the {MAX_PAGES:,} that are converted"
        raise MediaLimitError(Advice(cause, PAGES))


def _summary(worker: Worker, _: object) -> Iterator[PdfSummary]:
    return worker.run("pdf._pdfium", "summary")


def _contents(worker: Worker, numbers: Sequence[int]) -> Iterator[Page]:
    return worker.run("pdf._pdfium", "contents", numbers)


def _read(workers: Workers, numbers: list[int], label: str, spec: Spec) -> tuple[list[Page], int]:
    """Returns the pages, and the bytes that their text leaves for images."""
    pages, room = [], spec.limits.base64_bytes - HEADER_BYTES
    with closing(workers.map(_contents, numbers, PAGES_PER_WORKER)) as contents:
        for page in contents:
            pages.append(page)
            room -= Conversion((TextPart(f"[Page {page.number}]\n{page.text}"),)).text_size
            if room < 0:
                cause = f"{label} has more text than fits in a request to {spec.model_name}"
                raise OverBudgetError(Advice(cause, PAGES))
    return pages, room


def _shown(workers: Workers, pages: list[Page], label: str, spec: Spec, room: int) -> dict[int, PageImages]:
    """Makes the images that the model gets."""
    if not spec.sees:
        return {}
    images = min(spec.limits.images, spec.profile.max_images or MAX_IMAGES, MAX_IMAGES)
    return _pdf_images.drawn(workers, _pdf_images.chosen(pages, spec, images, room), label, spec, room)


def _helped(workers: Workers, pages: list[Page], label: str, spec: Spec) -> dict[int, PageImages]:
    """Makes the images that the helper gets."""
    if not spec.helper_sees:
        return {}
    spec, needy = spec.for_helper(), _pdf_images.by_need(pages)
    chosen = [
        *_pdf_images.first_within([page for page in needy if page.is_scan], spec, MAX_READ_PAGES),
        *_pdf_images.first_within([page for page in needy if not page.is_scan], spec, MAX_DESCRIBED_PAGES),
    ]
    room = min(len(chosen) * 4, MAX_READ_PAGES + MAX_DESCRIBED_PAGES) * HELPER_IMAGE_BYTES
    return _pdf_images.drawn(workers, chosen, label, spec, room)


def _check_text(pages: list[Page], label: str, spec: Spec) -> None:
    """Refuses a PDF of which the text alone says nothing."""
    if any(page.text and not page.is_scan for page in pages):
        return
    where = f" on {_pages_in_words([page.number for page in pages])}" if spec.pages else ""
    if not any(page.is_scan for page in pages):
        if spec.sees:
            return
        raise MediaUnsupportedError(f"{label} is blank{where}; get or export it again")
    if not spec.sees:
        cause = f"{label} has no text of its own{where}, as in a scan, and {spec.model_name} takes no images"
        raise MediaUnsupportedError(Advice(cause, HELPER, "another model"))
    cause = f"{label} is a scan{where}, and a request to {spec.model_name} has no room for a legible page"
    has_images = bool(_pdf_images.first_within(pages, spec, spec.limits.images))
    raise OverBudgetError(Advice(cause, HELPER, "fewer attachments"), "bytes" if has_images else "images")


def _form_in_words(numbers: list[int], shown: int, is_helped: bool, spec: Spec) -> str:
    if shown == len(numbers):
        form = "an image, after any text that could be extracted from it"
    elif shown:
        form = "its text, with an image where that is needed and has room"
    elif is_helped:
        form = "its text, with another model's words for scans and pictures"
    else:
        form = "its text alone, without pictures"
    is_one = len(numbers) == 1
    if spec.pages:
        return f"Of these, {_pages_in_words(numbers)} {'follows' if is_one else 'follow, each'} as {form}"
    return f"{'It' if is_one else 'Each'} follows as {form}"


def _parts(
    pages: list[Page], shown: dict[int, PageImages], helped: dict[int, PageImages]
) -> Iterator[ConvertedPart]:
    texts = []
    for page in pages:
        images = shown.get(page.number) or helped.get(page.number)
        texts.append(f"[Page {page.number}{_remark(page, images)}]\n{page.text}".rstrip())
        if not images:
            continue
        yield TextPart("\n\n".join(texts))
        texts.clear()
        for tile in images.tiles:
            if page.number in shown:
                yield MediaPart(tile)
            else:
                yield HelperPart(tile, "read" if page.is_scan else "describe")
    if texts:
        yield TextPart("\n\n".join(texts))


def _remark(page: Page, images: PageImages | None) -> str:
    if images:
        return f", in {tiles_in_words(images.size, len(images.tiles))}" if len(images.tiles) > 1 else ""
    if page.is_scan:
        return " is a scan or a picture, which is left out"
    if page.figure:
        return ", without its pictures"
    return "" if page.text else " is blank"


def _page_losses(
    pages: list[Page], shown: dict[int, PageImages], helped: dict[int, PageImages], label: str, spec: Spec
) -> Iterator[str]:
    model = spec.model_name
    unseen = [page for page in pages if page.number not in shown and page.number not in helped]
    if not spec.sees:
        yield f"{model} takes no images, so it gets only the text of {label}"
    elif len(shown) < len(pages):
        some = f", with images of only {_pages_in_words(sorted(shown))}" if shown else ""
        yield f"{model} has no room for an image of each page of {label}, so it gets the text{some}"
    if scans := [page.number for page in unseen if page.is_scan]:
        cap = f" (the helper reads at most {MAX_READ_PAGES} pages)" if spec.helper_sees else ""
        yield f"{model} does not get what is scanned or drawn on {_pages_in_words(scans)} of {label}{cap}"
    if figures := [page.number for page in unseen if page.figure and not page.is_scan]:
        cap = f" (the helper describes at most {MAX_DESCRIBED_PAGES} pages)" if spec.helper_sees else ""
        yield f"{model} does not get the pictures on {_pages_in_words(figures)} of {label}{cap}"
    if shrunk := sorted(number for number, images in shown.items() if images.is_shrunk):
        yield f"{label}: small text may be unreadable on {_pages_in_words(shrunk)}, shrunk for {model}"


def _file_losses(summary: PdfSummary, pages: list[Page], label: str, spec: Spec) -> Iterator[str]:
    # A static XFA form has its fields on its pages too.
    lacks_fields = not spec.pages and not any(page.has_fields for page in pages)
    if summary.is_dynamic_xfa or (summary.has_xfa and lacks_fields):
        yield (
            f"{label} is a dynamic XFA form, so {spec.model_name} gets only its placeholder pages, and not "
            "its fields or their values; print it to PDF from Adobe Reader"
        )
    if files := list(dict.fromkeys([*summary.files, *(name for page in pages for name in page.files)])):
        names = _listed([f"{name:.80}" for name in files])
        yield (
            f"{label} holds {counted(len(files), 'embedded file')} that {spec.model_name} does not get "
            f"({names}); attach each by itself"
        )


def _pages_in_words(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return f"page {numbers[0]}"
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    names = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs]
    more = sum(map(len, runs[NAMES_SHOWN:]))
    return f"pages {', '.join(names[:NAMES_SHOWN])}{f' and {more} more' if more else ''}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more

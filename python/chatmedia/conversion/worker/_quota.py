"""The limits on extraction. A file shares them with every file that is inside it."""

from collections import Counter
from enum import Enum

from ._protocol import TooLargeError


class ExtractionCap(Enum):
    FILE_BYTES = 250_000_000, "is larger than 250 MB"
    UNPACKED_BYTES = 500_000_000, "unpacks to more than 500 MB"
    TEXT_BYTES = 20_000_000, "has more than 20 MB of text, which no model takes"
    CELLS = 4_000_000, "has tables that span more than 4,000,000 cells"
    VALUES = 600_000, "has more than 600,000 cells with a value, which no model takes"
    PARTS = 2_000, "has more than 2,000 parts, attachments and pictures"
    WORKERS = 200, "holds more than 200 office files, mail files and recordings"
    PIXELS = 2_000_000_000, "has more than 2,000 megapixels of pictures to convert"
    DEPTH = 50, "is nested more than 50 levels deep"
    XML_BYTES = 128 << 20, "has a part that unpacks to more than 134 MB"
    XML_NODES = 2_000_000, "has a sheet or text of more than 2,000,000 XML nodes"
    HEADER_BYTES = 200_000, "has a header of more than 200 kB"

    def __init__(self, most: int, cause: str) -> None:
        self.most, self.cause = most, cause

    def check(self, amount: int) -> None:
        if amount > self.most:
            raise TooLargeError(self.cause)


class Quota:
    """Adds up what a file has used of the limits. It travels to the worker and back."""

    def __init__(self) -> None:
        self.spent: Counter[ExtractionCap] = Counter()

    def spend(self, limit: ExtractionCap, amount: int) -> None:
        self.spent[limit] += amount
        limit.check(self.spent[limit])

"""What the store's operations report."""

from collections.abc import Mapping
from dataclasses import dataclass

__all__ = ["Report"]


@dataclass(frozen=True, kw_only=True)
class Report:
    """What `pack_file` or `unpack_file` did."""

    bytes_in: int
    bytes_out: int
    payloads: int
    """Every stretch of base64 that was moved, repeats included."""
    blobs_by_type: Mapping[str, int]
    """The number of distinct blobs of each MIME type."""
    bytes_by_type: Mapping[str, int]
    """Their decoded size."""
    pin: str | None = None
    """The pin that a pack added to."""

    @property
    def blobs(self) -> int:
        return sum(self.blobs_by_type.values())

    @property
    def repeats(self) -> int:
        """Payloads whose blob had already occurred in this file."""
        return self.payloads - self.blobs

"""Messages that keep their cause and their remedies apart, and the remedies that name Python's arguments.

The command line and the server have their own words for these remedies.
"""

from collections.abc import Mapping
from typing import Self

CONVERT = 'overflow="convert"'
PAGES = "chatmedia.convert() with fewer pages"
TIME_RANGE = "chatmedia.convert() with start= and end="
OMIT = 'overflow="omit"'
UPLOAD = 'overflow="upload"'
REMOVE = "remove_media()"
BASE_URL = "base_url="
MODEL = "model="
HELPER = "helper="
KEEP_METADATA = "keep_metadata=True"
ERROR_DATA = "the bytes in the error's data"
OVERWRITE = "overwrite=True to replace it"
PLACEHOLDERS = 'missing="placeholder" to unpack the rest without it'


class Advice(str):
    """The text "CAUSE; use A, B or C". It is a str, so that any exception or report can hold it."""

    cause: str
    remedies: tuple[str, ...]

    def __new__(cls, cause: str, *remedies: str) -> Self:
        remedies = tuple(dict.fromkeys(remedies))
        choices = " or ".join(filter(None, (", ".join(remedies[:-1]), *remedies[-1:])))
        advice = super().__new__(cls, f"{cause}; use {choices}" if remedies else cause)
        advice.cause, advice.remedies = cause, remedies
        return advice

    @classmethod
    def of(cls, message: str) -> "Advice":
        """Returns a message as `Advice`. A plain `str` has no remedies."""
        return message if isinstance(message, Advice) else cls(message)

    def about(self, subject: object) -> "Advice":
        """Puts a subject, such as a file's name, in front."""
        return Advice(f"{subject}: {self.cause}", *self.remedies)

    def worded(self, words: Mapping[str, str]) -> str:
        """Returns the text with other words for the remedies that `words` has."""
        return str(Advice(self.cause, *(words.get(remedy, remedy) for remedy in self.remedies)))

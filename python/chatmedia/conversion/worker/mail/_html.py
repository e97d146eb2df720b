"""Turns the HTML of a mail into the text that a person reads."""

import re
from html.parser import HTMLParser

UNSEEN = ("script", "style", "title")
BLOCKS = {"address", "blockquote", "dd", "div", "dt", "hr", "li", "ol", "p", "pre", "table", "tr", "ul"}
BLOCKS |= {"article", "center", "footer", "header", "section", "h1", "h2", "h3", "h4", "h5", "h6"}
MARKS = {
    "blockquote": ("[Quote]\n", "\n[End of quote]"),
    "del": ("~~", "~~"),
    "s": ("~~", "~~"),
    "strike": ("~~", "~~"),
    "sub": ("_(", ")"),
    "sup": ("^(", ")"),
}
# These stand in for a cell's edge and a preformatted space, so that tidying the white space leaves them.
EDGE, KEPT_SPACE = "\0", "\1"


class HtmlText(HTMLParser):
    """The visible text of some HTML."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self.outside_pictures = 0
        """How many pictures it shows that are no part of the mail."""
        self._pieces: list[str] = []
        self._unseen: str | None = None
        self._is_preformatted = False
        self._link: tuple[str, int] | None = None
        # The number of each open list's last item, or None for a list with bullets.
        self._lists: list[int | None] = []
        self._is_in_cell = False
        self.feed(html.replace(EDGE, "").replace(KEPT_SPACE, ""))
        self.close()

    @property
    def text(self) -> str:
        lines = (re.sub(" +", " ", line).strip() for line in "".join(self._pieces).split("\n"))
        text = "\n".join(line.replace(EDGE, "|") for line in lines if line.strip(EDGE + " "))
        return text.replace(KEPT_SPACE, " ")

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if tag in BLOCKS or tag == "br":
            self._break(tag)
        if tag in UNSEEN:
            self._unseen = tag
        elif tag in MARKS:
            self._pieces.append(MARKS[tag][0])
        elif tag in ("td", "th"):
            self._pieces.append(f" {EDGE} ")
            self._is_in_cell = True
        elif tag == "pre":
            self._is_preformatted = True
        elif tag in ("ol", "ul"):
            start = values.get("start", "")
            self._lists.append(None if tag == "ul" else int(start[:9]) - 1 if start.isdecimal() else 0)
        elif tag == "li" and self._lists and (last := self._lists[-1]) is not None:
            self._lists[-1] = last + 1
            self._pieces.append(f"{last + 1}. ")
        elif tag == "li":
            self._pieces.append("- ")
        elif tag == "a" and values.get("href", "").startswith(("http:", "https:", "mailto:")):
            self._link = values["href"], len(self._pieces)
        elif tag == "img" and not {values.get("width"), values.get("height")} & {"0", "1"}:
            source = values.get("src", "")
            self.outside_pictures += not source.startswith("cid:")
            about = values.get("alt") or (source[4:] if source.startswith("cid:") else "")
            self._pieces.append(f"[Picture: {about}]" if about else "[Picture]")

    def handle_endtag(self, tag: str) -> None:
        if tag == self._unseen:
            self._unseen = None
        elif tag in MARKS:
            self._pieces.append(MARKS[tag][1])
        elif tag == "pre":
            self._is_preformatted = False
        elif tag in ("ol", "ul") and self._lists:
            self._lists.pop()
        elif tag == "a" and self._link:
            (address, start), self._link = self._link, None
            if "".join(self._pieces[start:]).strip() != address.removeprefix("mailto:"):
                self._pieces.append(f" ({address})")
        if tag in BLOCKS:
            self._break(tag)

    def _break(self, tag: str) -> None:
        if tag in ("tr", "table"):
            self._is_in_cell = False
        # Outlook puts a paragraph in each cell, which must not end the row.
        self._pieces.append(" " if self._is_in_cell else "\n")

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            kept = data.replace(" ", KEPT_SPACE) if self._is_preformatted else re.sub(r"\s+", " ", data)
            self._pieces.append(kept)

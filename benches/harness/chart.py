"""Draws the chart of size against time, with a panel for each workload, from the rows of the case `add`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape

from harness.report import Record, Row

# Each contestant's name in the legend, its colour's class, and its mark. Shapes differ, so colour is not needed.
CIRCLE, SQUARE = "M-5.5 0a5.5 5.5 0 1 0 11 0a5.5 5.5 0 1 0 -11 0", "M-4.5 -4.5h9v9h-9z"
MARKS = {
    "chatmedia": ("chatmedia", "ours", CIRCLE),
    "compact": ("chatmedia, compacted", "ours hollow", CIRCLE),
    "zstd": ("zstd -3 --long -T0", "zstd", SQUARE),
    "zstd-19": ("zstd -19 --long=31", "zstd hollow", SQUARE),
    "tar": ("solid tar.zst", "zstd hollow", "M0 -6l6 6l-6 6l-6 -6z"),
    "gzip": ("gzip", "other", "M0 -5l5.5 9.5h-11z"),
    "restic": ("restic", "other hollow", "M0 5l5.5 -9.5h-11z"),
}
SUBJECTS = {
    "requests": "A proxy's request log",
    "rotated": "That log, added file by file",
    "unique": "Logs with no repeats",
    "forks": "Forks that repeat screenshots",
    "photos": "Photos",
    "agent-log": "An agent's screenshots",
    "thumbnails": "Thumbnails",
}
# The chart paints its own background, so it stays legible on a page whose theme is not the system's.
STYLE = """<style>
text{fill:#1f2328}.faint{fill:#59636e;font-size:11px}.paper{fill:#fff}.grid{stroke:#e1e5ea}
.ours{color:#0969da}.zstd{color:#bc4c00}.other{color:#6e7781}
path{fill:currentColor;stroke:currentColor;stroke-width:1.6}.hollow{fill:none}
text.ours,text.zstd{fill:currentColor;font-weight:bold}
@media(prefers-color-scheme:dark){
text{fill:#e6edf3}.faint{fill:#9198a1}.paper{fill:#0d1117}.grid{stroke:#2a313c}
.ours{color:#58a6ff}.zstd{color:#f0883e}.other{color:#9198a1}}
</style>"""
COLUMNS, PANEL_WIDTH, PANEL_HEIGHT, HEADER, FOOTER = 3, 300, 230, 66, 22
LEFT, RIGHT, TOP, BOTTOM = 66, 286, 52, 196


@dataclass(frozen=True)
class Axis:
    """A logarithmic axis over whole powers of ten."""

    low: int
    high: int
    start: float
    end: float

    @classmethod
    def around(cls, values: Iterable[float], start: float, end: float) -> "Axis":
        powers = [*map(math.log10, values)]
        return cls(math.floor(min(powers) - 0.02), math.ceil(max(powers) + 0.02), start, end)

    def place(self, value: float) -> float:
        share = (math.log10(value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self) -> list[float]:
        steps = (1, 2, 5) if self.high - self.low == 1 else (1,)
        return [step * 10.0**power for power in range(self.low, self.high) for step in steps] + [
            10.0**self.high
        ]


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"


def _size(size: float) -> str:
    unit, name = (1e9, "GB") if size >= 1e9 else (1e6, "MB") if size >= 1e6 else (1e3, "kB")
    return f"{_rounded(size / unit)} {name}"


def _text(x: float, y: float, text: str, style: str = "", anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" class="{style}" text-anchor="{anchor}">{escape(text)}</text>'


def _mark(name: str, x: float, y: float) -> str:
    _, style, shape = MARKS[name]
    return f'<path class="{style}" transform="translate({x:g} {y:g})" d="{shape}"/>'


def _panel(workload: str, rows: dict[str, Row]) -> Iterator[str]:
    sizes = {name: row["Stored MB"] * 1e6 for name, row in rows.items()}
    times = {name: row["Seconds"] for name, row in rows.items()}
    names = [name for name in MARKS if name in sizes]
    across = Axis.around((times[name] for name in names), LEFT, RIGHT)
    up = Axis.around((sizes[name] for name in names), BOTTOM, TOP)
    yield f'<g font-weight="bold">{_text(14, 16, f"{SUBJECTS[workload]}, " + _size(rows[names[0]]["MB"] * 1e6))}</g>'
    for x, name in ((14, "chatmedia"), (150, "zstd")):
        if name in names:
            yield _mark(name, x + 5, 30)
            yield _text(x + 15, 34, f"{_size(sizes[name])}, {times[name]:.2f} s", MARKS[name][1])
    for tick in across.ticks():
        x = across.place(tick)
        yield f'<line class="grid" x1="{x}" x2="{x}" y1="{TOP}" y2="{BOTTOM}"/>'
        yield _text(x, BOTTOM + 16, f"{_rounded(tick)} s", "faint", "middle")
    for tick in up.ticks():
        y = up.place(tick)
        yield f'<line class="grid" x1="{LEFT}" x2="{RIGHT}" y1="{y}" y2="{y}"/>'
        yield _text(LEFT - 8, y + 4, _size(tick), "faint", "end")
    for name in reversed(names):
        yield _mark(name, across.place(times[name]), up.place(sizes[name]))


def _legend(names: Iterable[str]) -> Iterator[str]:
    x = 19.0
    for name in names:
        label = MARKS[name][0]
        yield _mark(name, x, 44)
        yield _text(x + 11, 48, label)
        x += 36 + 6.5 * len(label)


def draw(record: Record) -> str:
    results: dict[str, dict[str, Row]] = {}
    for each in record["cases"]["add"]:
        if each.get("Contestant") in MARKS:
            results.setdefault(each["Workload"], {})[each["Contestant"]] = each
    width, height = (
        COLUMNS * PANEL_WIDTH + 10,
        HEADER + math.ceil(len(results) / COLUMNS) * PANEL_HEIGHT + FOOTER,
    )
    title = "Stored size against the time of the whole command. Lower and further left is better."
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
        ' font-family="Helvetica, Arial, sans-serif" font-size="12" role="img">',
        f"<title>{title}</title>",
        STYLE,
        f'<rect class="paper" width="{width}" height="{height}" rx="6"/>',
        f'<g font-size="15" font-weight="bold">{_text(14, 24, title)}</g>',
        *_legend(name for name in MARKS if any(name in each for each in results.values())),
    ]
    for number, (workload, result) in enumerate(results.items()):
        row, column = divmod(number, COLUMNS)
        place = f"translate({column * PANEL_WIDTH} {HEADER + row * PANEL_HEIGHT})"
        lines += [f'<g transform="{place}">', *_panel(workload, result), "</g>"]
    note = f"Generated workloads; both axes are logarithmic. {record['machine']}."
    return "\n".join([*lines, _text(14, height - 10, note, "faint"), "</svg>\n"])

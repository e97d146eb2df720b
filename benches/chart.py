"""Draws docs/performance.svg: python benches/chart.py FILE, where FILE is from transform.py --json."""

import json
import sys
from pathlib import Path
from statistics import median

ROWS = {
    "chatmedia": "chatmedia",
    "spliced": "spliced Python",
    "zstd": "zstd --long -T0",
    "tuned": "tuned Python",
    "inspect": "inspect-ai",
    "harness": "pydantic-ai-harness",
    "stdlib": "stdlib",
}
LEFT, PANEL, BAR, LINE = 135, 185, 130, 18


def main() -> None:
    workloads = json.loads(Path(sys.argv[1]).read_text())["workloads"]
    height = LINE * (len(ROWS) + 2)
    shapes = []
    for row, way in enumerate(("pack", "unpack")):
        top = row * height + 20
        shapes.append(f'<text x="8" y="{top}" font-weight="bold">{way}, GB/s</text>')
        shapes += [
            f'<text x="8" y="{top + LINE * line}">{label}</text>'
            for line, label in enumerate(ROWS.values(), 1)
        ]
        for column, (workload, result) in enumerate(workloads.items()):
            left = LEFT + column * PANEL
            speeds = [
                result["bytes"] / 1e9 / median(each[way]["wall"] for each in result["rounds"][name])
                for name in ROWS
            ]
            shapes.append(f'<text x="{left}" y="{top}" font-weight="bold">{workload}</text>')
            for line, speed in enumerate(speeds, 1):
                y, width, colour = (
                    top + LINE * line,
                    BAR * speed / max(speeds),
                    "#2b6cde" if line == 1 else "#aab2bd",
                )
                shapes.append(
                    f'<rect x="{left}" y="{y - 11}" width="{width:.1f}" height="13" fill="{colour}"/>'
                )
                shapes.append(f'<text x="{left + width + 4:.1f}" y="{y}">{speed:.2f}</text>')
    size = f'width="{LEFT + len(workloads) * PANEL}" height="{2 * height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    lines = [head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]
    (Path(__file__).parents[1] / "docs/performance.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()

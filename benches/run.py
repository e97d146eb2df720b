"""Runs the benchmark's cases, and prints their figures as Markdown tables. docs/performance.md has the methods."""

import argparse
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pkgutil import resolve_name
from tempfile import TemporaryDirectory

from harness import chart
from harness.commands import compile_chatmedia
from harness.report import Row, open_record, print_tables, save_record
from harness.setting import Setting

# A case is the function `run` in the module of its name in cases/. It takes a Setting and yields rows.
CASES = {
    "add": "`archive add` against zstd and others",
    "read": "`cat`, `grep` and single lines against `zstd -dc`",
    "large": "`add` of a huge log, a huge line and 100,000 logs, and a second `add`",
    "maintenance": "`du`, `check`, `copy` and `erase`",
    "parity": "The share of parity in a store's text, `repair` and a repeated `copy`",
    "small-logs": "`add` after `touch`, `add --rm` and `erase` among many compacted logs",
    "collect": "`collect` of many logs, again with nothing new, and the idle cost of `--watch`",
    "real-logs": "`add`, `compact`, `grep` and `restore` against one solid `tar` through zstd; needs --real-logs",
    "real-screenshots": "`compact --media` against `zstd -19`, and reading a picture; needs --real-screenshots",
    "catalog": "The catalog's first build, `search`, `ls` and `stats`; needs --real-logs and 6 GB of disk",
    "secrets": "`secrets`, and `erase --text-file` of one key; needs --real-logs",
    "s3": "Turns and a listing on a distant bucket; needs SeaweedFS",
    "s3-logs": "`add`, `collect`, `copy` and a listing of many logs on a distant bucket; needs SeaweedFS",
    "workers": "The Dask recipe with 1 to 8 workers; needs SeaweedFS",
    "viewer": "The viewer's screens on a large log; needs Chromium and Linux",
    "batch": "`chatmedia batch` with and without a rate limit; needs Linux",
    "record": "What `record` adds to a request of the official clients; needs both SDKs",
    "conversion": "Turns with a PDF of 300 pages, and a text turn beside eight conversions",
    "agent": "A long screenshot agent that is killed and resumed; needs Linux",
    "pack": "Pack and unpack against Python and the peers",
    "huge-files": "`pack_file` and `unpack_file` on gigabytes; needs 12 GB of disk and 6 GB of memory",
}
USUAL_CASES = ["add", "read"]


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError("must be above zero")
        return value

    return number


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("cases", nargs="*", metavar="CASE", help=f"default: {' '.join(USUAL_CASES)}")
    option("--list", action="store_true", help="list the cases")
    option("--scale", type=positive(float), default=1.0, help="multiplies each workload's size")
    option("--rounds", type=positive(int), help="for the cases that repeat; default: 3, and 5 for pack")
    option("--workload", action="append", default=[], metavar="NAME", help="for add, pack, agent and catalog")
    option("--contestant", action="append", default=[], metavar="NAME", help="for add and pack, or `all`")
    option("--logs", type=positive(int), help="how many logs small-logs, collect and s3-logs make")
    option(
        "--real-logs",
        type=Path,
        metavar="FOLDER",
        help="a folder of Claude Code logs, for real-logs, catalog and secrets",
    )
    option("--warm", action="store_true", help="for pack and huge-files: touch and free memory first")
    option("--real-screenshots", type=Path, metavar="FOLDER", help="a folder of PNGs, for real-screenshots")
    option("--data", type=Path, metavar="FOLDER", help="keep the archive's workloads here, and reuse them")
    option("--json", type=Path, metavar="FILE", help="keep each case's latest figures in this file")
    option("--chart", type=Path, metavar="FILE", help="draw the figures of add as SVG")
    options = parser.parse_intermixed_args()
    options.cases = options.cases or USUAL_CASES
    if unknown := [name for name in options.cases if name not in CASES]:
        parser.error(f"there is no case {unknown[0]}; --list names them")
    if options.chart and "add" not in options.cases:
        parser.error("--chart needs the case add")
    for path in (options.json, options.chart):
        if path and not path.parent.is_dir():
            parser.error(f"{path.parent} is not a folder")
    return options


def run_case(name: str, setting: Setting) -> list[Row]:
    # No case may use the user's own keys, bucket or proxy.
    for variable in list(os.environ):
        upper = variable.upper()
        if upper.startswith(("AWS_", "CHATMEDIA_KEY")) or upper.endswith(("_PROXY", "_API_KEY")):
            del os.environ[variable]
    return print_tables(resolve_name(f"cases.{name.replace('-', '_')}:run")(setting))


def main() -> None:
    options = parse_options()
    if options.list:
        print("\n".join(f"{name:16} {subject}" for name, subject in CASES.items()))
        return
    record = open_record(options.json, options.scale)
    compile_chatmedia()
    print(f"{record['machine']}. Scale {options.scale:g}; medians.")
    for name in options.cases:
        print(f"\n## {name}\n\n{CASES[name]}", flush=True)
        # Each case has its own process, since on Linux a command inherits its parent's peak memory.
        with TemporaryDirectory(prefix="chatmedia-bench-") as folder, ProcessPoolExecutor(1) as pool:
            record["cases"][name] = pool.submit(run_case, name, Setting(Path(folder), options)).result()
        if options.json:
            save_record(record, options.json)
    if options.chart:
        options.chart.write_text(chart.draw(record), encoding="utf-8")


if __name__ == "__main__":
    main()

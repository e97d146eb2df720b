"""The benchmark suite, its chart, the demo and `chatmedia bench`: what they do, never how fast."""

import gzip
import importlib
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import pytest

from chatmedia import FileStore
from support import run
from support.format_reader import with_parity
from support.screenshots import screenshot
from support.skips import require
from support.systems import needs_posix
from support.viewer import Session, call

ROOT = Path(__file__).resolve().parents[2]
LOG = b"".join(b'{"step":%d,"system":"%b"}\n' % (step, b"Be brief. " * 500) for step in range(50))
needs_shell = needs_posix("a Unix shell")


@pytest.fixture
def benches(monkeypatch):
    """Imports a module from benches/."""
    monkeypatch.syspath_prepend(ROOT / "benches")
    return importlib.import_module


def script(path, *arguments):
    command = [sys.executable, ROOT / path, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300)


def lines_of(folder):
    return [line for path in sorted(folder.iterdir()) for line in path.read_bytes().splitlines()]


def result(**figures):
    """The rows of the case `add` for one workload, from each contestant's megabytes and seconds."""
    rows = [
        {
            "Workload": "requests",
            "MB": 1000,
            "Contestant": name.replace("_", "-"),
            "Stored MB": size,
            "Seconds": wall,
        }
        for name, (size, wall) in figures.items()
    ]
    return {row["Contestant"]: row for row in rows}


def smallest(*arguments):
    return script("benches/run.py", "--scale", 0.001, "--rounds", 1, *arguments)


@needs_shell
def test_the_manual_names_every_case_and_no_other(benches):
    manual = "".join(path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    named = re.findall(r"""(?:\b[Tt]he\s+case\s+`|make bench ARGS="?)(\w[\w-]*)""", manual)
    modules = [path.stem.replace("_", "-") for path in ROOT.glob("benches/cases/*.py")]
    assert set(named) == set(benches("run").CASES) == set(modules)


@needs_shell
def test_the_cases_are_listed_and_an_unknown_one_is_refused():
    assert script("benches/run.py", "--list").stdout.startswith("add ")
    assert "there is no case nothing" in script("benches/run.py", "nothing").stderr


@needs_shell
def test_a_size_leaves_retired_files_out(benches, tmp_path):
    job = benches("harness.commands").Job(tmp_path / "log", tmp_path)
    store = FileStore(job.store)
    store.put(benches("inputs.samples").image(0, side=200))
    before = job.stored_size()
    assert store.prune().retired_bytes > 100_000
    assert job.stored_size() < 1000 < before


@needs_shell
@pytest.mark.parametrize(("length", "width"), [(100, 3), (300_000, 4098)])
def test_the_parity_of_a_frame_is_counted(benches, tmp_path, length, width):
    (tmp_path / "frame").write_bytes(with_parity(bytes(length)))
    assert benches("cases.parity").trailer_size(tmp_path / "frame") == 12 + 2 * width


@needs_shell
@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "row"),
    [
        ("agent --workload gemini", "| gemini "),
        ("conversion", "| only text "),
        ("record", "| anthropic "),
        ("maintenance", "| erase "),
        ("small-logs --logs 3", "| erase REF "),
        ("collect --logs 3", "| nothing new "),
        ("pack --workload photos --contestant objects --contestant files", " objects "),
    ],
)
def test_a_case_runs_at_its_smallest_size(arguments, row):
    done = smallest(*arguments.split())
    assert (done.returncode, row in done.stdout) == (0, True), done.stderr


@needs_shell
@pytest.mark.slow
def test_the_cases_on_real_logs_run_on_a_made_up_one(tmp_path):
    log = (
        Session(tmp_path / "logs" / "a.jsonl")
        .user("Testing " * 200_000)
        .assistant(call("1", "Bash", command="ls"))
    )
    done = smallest("real-logs", "catalog", "secrets", "--real-logs", log.path.parent)
    assert (done.returncode, "| large " in done.stdout, "| erase " in done.stdout) == (0, True, True), (
        done.stderr
    )


@needs_shell
@pytest.mark.slow
def test_the_case_on_real_screenshots_runs_on_made_up_ones(tmp_path):
    require("zstd")
    for seed in range(2):
        (tmp_path / f"task {seed}").mkdir()
        (tmp_path / f"task {seed}" / "screenshot.png").write_bytes(screenshot(seed, (320, 240)))
    done = smallest("real-screenshots", "--real-screenshots", tmp_path)
    assert (done.returncode, "| Pictures read " in done.stdout) == (0, True), done.stderr


@pytest.mark.slow
@needs_shell
def test_each_request_repeats_its_history_and_marks_only_its_last_message(benches, tmp_path):
    prepare = benches("inputs.logs").prepare
    lines = prepare("requests", tmp_path, 0.002).read_bytes().splitlines()
    assert lines == lines_of(prepare("rotated", tmp_path, 0.002))
    entries = list(map(json.loads, lines))
    assert len({entry["id"] for entry in entries}) == len({entry["time"] for entry in entries}) == 30
    history = []
    for entry in entries:
        messages = entry["request"].pop("messages")
        assert 38_000 < len(json.dumps(entry["request"])) < 45_000
        assert messages[-1]["content"][0].pop("cache_control") == {"type": "ephemeral"}
        assert len(messages) > len(history)
        assert messages[: len(history)] == history
        history = messages


@pytest.mark.slow
@needs_shell
def test_the_unique_logs_read_no_line_of_a_file_twice(benches, tmp_path):
    lines = lines_of(benches("inputs.logs").prepare("unique", tmp_path, 0.05))
    blocks = [block for line in lines for block in json.loads(line)["message"]["content"]]
    numbers = defaultdict(list)
    for each in (block["input"] for block in blocks if block["type"] == "tool_use"):
        numbers[each["path"]] += range(each["offset"], each["offset"] + each["limit"])
    assert len(numbers) > 50
    assert [path for path, read in numbers.items() if len(read) != len(set(read))] == []


@needs_shell
@pytest.mark.parametrize(
    ("read", "message"),
    [
        ("printf abd", "did not give back"),
        ("printf ab", "did not give back"),
        ("printf abcd", "did not give back"),
        ("printf abc; false | true", "failed with status 1"),
    ],
)
def test_a_wrong_or_failed_round_trip_ends_the_benchmark(benches, tmp_path, read, message):
    (tmp_path / "log").write_bytes(b"abc")
    job = benches("harness.commands").Job(tmp_path / "log", tmp_path / "job")
    job.check_round_trip("cat $FILES")
    with pytest.raises(SystemExit, match=message):
        job.check_round_trip(read)


@needs_shell
@pytest.mark.parametrize(
    ("workload", "ours", "verdicts"),
    [
        ("requests", (50, 0.5), [True, True, True]),
        ("requests", (51, 0.6), [False, False, True]),
        ("rotated", (6, 9), [True, None, None]),
        ("rotated", (7, 9), [False, None, None]),
        ("unique", (110, 1.2), [True, True, None]),
        ("unique", (111, 1.3), [False, False, None]),
    ],
)
def test_targets_are_judged_against_zstd(benches, workload, ours, verdicts):
    figures = result(chatmedia=ours, zstd=(100, 1), python=(0, 0.25), compact=(30, 9), zstd_19=(30, 50))
    assert [each["Met"] for each in benches("cases.add").verdicts(workload, figures)] == verdicts


@needs_shell
def test_the_chart_puts_the_smaller_and_faster_lower_and_further_left(benches):
    figures = result(chatmedia=(2.5, 0.5), zstd=(7, 2), floor=(0, 0.1))
    svg = benches("harness.chart").draw({"machine": "A & B", "cases": {"add": figures.values()}})
    root = ElementTree.fromstring(svg)
    # The last mark of each class is the one in the panel.
    places = {mark.get("class"): mark.get("transform") for mark in root.findall(".//{*}path")}
    ours, zstd = ([*map(float, re.findall(r"[\d.]+", places[name]))] for name in ("ours", "zstd"))
    assert (ours[0] < zstd[0], ours[1] > zstd[1]) == (True, True)
    assert {"2.5 MB, 0.50 s", "7 MB, 2.00 s"} <= set(root.itertext())


@needs_shell
@pytest.mark.slow
def test_separate_runs_add_to_one_record(tmp_path):
    require("zstd")
    common = ["--data", tmp_path / "data", "--json", tmp_path / "record"]
    first = smallest("add", "--workload", "requests", "--chart", tmp_path / "chart", *common)
    assert (first.returncode, "size against zstd -3" in first.stdout) == (0, True), first.stderr
    assert ElementTree.parse(tmp_path / "chart").getroot().get("role") == "img"
    second = smallest("read", *common)
    assert (second.returncode, "| grep for" in second.stdout) == (0, True), second.stderr
    assert list(json.loads((tmp_path / "record").read_text())["cases"]) == ["add", "read"]
    assert "name another file" in smallest(*common, "--scale", 0.002).stderr


@pytest.mark.slow
def test_the_demo_shows_the_whole_way():
    done = script("examples/demo.py")
    assert done.returncode == 0, done.stdout + done.stderr
    expected = ["12 new", "zstd -3", "added a back-off", "billing", "=********", "identical", "corrected"]
    assert [text for text in expected if text not in done.stdout] == []


@pytest.mark.parametrize("content", [LOG, b""], ids=["log", "empty"])
def test_the_demo_shows_the_saving_on_a_file(tmp_path, content):
    (tmp_path / "log").write_bytes(content)
    done = script("examples/demo.py", tmp_path / "log")
    assert (done.returncode, f" {len(content):,} bytes" in done.stdout) == (0, True), done.stderr


@pytest.mark.slow
def test_bench_says_why_it_does_not_archive_a_compressed_file(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(LOG)[:-9])
    done = run("bench", tmp_path / "log")
    assert (done.returncode, b"decompress it first" in done.stdout) == (0, True)


@pytest.mark.slow
def test_bench_compares_the_archive_with_zstd(tmp_path):
    require("zstd")
    (tmp_path / "log").write_bytes(LOG)
    report = json.loads(run("bench", tmp_path / "log", "--json").stdout)
    assert list(report) == ["bytes", "results", "archive"]
    assert [each["name"] for each in report["archive"]] == ["zstd -3 --long -T0", "chatmedia archive"]
    assert [0 < each["stored_bytes"] < len(LOG) / 10 for each in report["archive"]] == [True, True]


@pytest.mark.slow
def test_bench_shows_the_archive_alone_without_zstd(tmp_path):
    (tmp_path / "log").write_bytes(b"not JSON\n")
    output = run("bench", tmp_path / "log", env={"PATH": str(tmp_path)}).stdout.decode()
    assert "chatmedia archive" in output
    assert "Install the zstd program" in output

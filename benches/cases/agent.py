"""Measures an early and a late step of a screenshot agent on each wire format, with and without a store."""

import json
import multiprocessing
import sys
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path
from random import Random
from statistics import mean, median
from typing import Any

from chatmedia import ChatClient, ChatMediaWarning, FileStore, Media, SnapshotNotFoundError, ToolResultPart
from chatmedia.chat.saving._steps import UNKNOWN, Steps
from harness.measuring import peak_memory, proc_field
from harness.report import Row
from harness.setting import Setting
from inputs.samples import image
from servers.model import serve_model

MODELS = {
    "messages": "anthropic:claude-sonnet-5-6",
    "responses": "openai:gpt-6-luna",
    "gemini": "gemini:gemini-4-hydrogen",
    "completions": "openai-compatible:local",
}
# A picture of noise with this side has 500 KB.
SIDE = 408
STEPS, KILLS = 1000, 3
# With a store, the agent is killed and resumed. With "convert", the model takes no screenshot as it is.
VARIANTS = ("", "-convert", "-no-store", "-no-store-convert")
WORKLOADS = {wire + variant: (model, variant) for wire, model in MODELS.items() for variant in VARIANTS}


def bytes_written() -> int:
    return int(proc_field("self/io", "wchar") or 0)


def agent(folder: Path, model: str, variant: str, url: str) -> None:
    """Starts or resumes the run. Each click adds a line with the costs since the one before."""
    warnings.simplefilter("ignore", ChatMediaWarning)
    costs, keep = Counter[str](), Steps.keep

    def timed_keep(*arguments: Any) -> None:
        cpu, before = time.process_time(), bytes_written()
        keep(*arguments)
        costs.update(saving=time.process_time() - cpu, written=bytes_written() - before)

    def click(button: str) -> Media:
        """Clicks, and takes a screenshot."""
        number = int(button.removeprefix("button-"))
        with (folder / "clicks").open("a") as file:
            print(
                json.dumps({"number": number, "cpu": time.process_time(), "peak": peak_memory(), **costs}),
                file=file,
            )
        costs.clear()
        return Media(image(number, SIDE))

    Steps.keep = timed_keep
    options = {"base_url": url, "api_key": "dummy", "commit": "step", "max_steps": None}
    if variant.endswith("convert"):
        options |= {
            "overflow": ["convert", "omit"],
            "profile": {"max_images": 8, "max_image_side": SIDE // 2},
        }
    else:
        options |= {"overflow": "omit", "profile": {"max_images": 8}}
    if "no-store" not in variant:
        store = FileStore(folder / "store")
        try:
            client = ChatClient.resume(store, "run", **options)
        except SnapshotNotFoundError:
            client = ChatClient(model, store=store, id="run", **options)
    else:
        client = ChatClient(model, **options)
    client.set_tools([click])
    reply = client.proceed() if client.history else client.send("Click every button.")
    assert reply.text == "Done."


def _unknown_outcomes(folder: Path, url: str, numbers: list[int], steps: int) -> int | None:
    """Counts the clicks whose outcome a kill has lost. Returns None if the store does not hold the whole run."""
    store = FileStore(folder / "store")
    history = ChatClient.resume(store, "run", base_url=url, api_key="dummy").history
    results = [part for message in history for part in message.parts if isinstance(part, ToolResultPart)]
    unknown = {number for number, result in enumerate(results) if result.text == UNKNOWN}
    is_right = {*numbers, *unknown} == set(range(steps)) and len(unknown) <= KILLS
    is_right &= all(
        number in unknown or result.parts[0].media.read() == image(number, SIDE)
        for number, result in enumerate(results)
    )
    return len(unknown) if is_right and store.check().ok else None


def _one_run(name: str, url: str, steps: int, folder: Path) -> Row:
    (log := folder / "clicks").touch()
    model, variant = WORKLOADS[name]
    noise, kills = Random(name), 0 if "no-store" in variant else KILLS
    for life in range(1, kills + 2):
        arguments = folder, model, variant, url
        process = multiprocessing.get_context("spawn").Process(target=agent, args=arguments)
        process.start()
        if life <= kills:
            while process.is_alive() and log.read_bytes().count(b"\n") < steps * life // (kills + 1):
                time.sleep(0.02)
            time.sleep(noise.uniform(0, 0.05))
            process.kill()
        process.join()
    clicks = [json.loads(line) for line in log.read_text().splitlines()]
    numbers = [click["number"] for click in clicks]
    unknown = _unknown_outcomes(folder, url, numbers, steps) if kills else 0
    is_whole = unknown is not None if kills else len(numbers) == steps
    if process.exitcode or numbers != sorted(set(numbers)) or not is_whole:
        sys.exit(f"{name}: the run did not finish with each click made once")
    # The second tenth is past the short snapshots, which are saved whole.
    early, late = clicks[steps // 10 : steps // 5], clicks[-(steps // 10) :]

    def both(measure: Callable[[list[Row]], float]) -> tuple[float, float]:
        return measure(early), measure(late)

    return {
        "Workload": name,
        "Saving, CPU ms": both(lambda some: median(each["saving"] for each in some) * 1e3),
        "Written KB": both(lambda some: mean(each["written"] for each in some) / 1e3),
        "Step, CPU ms": both(lambda some: median(b["cpu"] - a["cpu"] for a, b in pairwise(some)) * 1e3),
        "Peak MB": both(lambda some: max(each["peak"] for each in some) / 1e6),
        "Unknown outcomes": unknown,
    }


def run(setting: Setting) -> Iterator[Row]:
    steps = setting.scaled(STEPS, least=20)
    with serve_model(steps) as url:
        for name in setting.workloads(WORKLOADS):
            with setting.scratch() as folder:
                yield _one_run(name, url, steps, folder)

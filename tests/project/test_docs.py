"""Runs the manual's Python code, its shell commands and the examples, with the fake provider in place of every real one.

The Python blocks of a page run in order as one program, and so do its shell blocks, each in a folder that holds the
files of `folder` below. The home has the logs of `home`. `http://localhost:8080` stands for the fake provider.
A block that needs another service follows a line `<!-- not run: why -->`, and is only parsed.

A command must succeed, unless its comment says "exits with 1". One whose comment says "until Ctrl-C" gets that
signal once it has printed something.
"""

import ast
import base64
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from support import png, stuck_logs
from support.fake_provider import Answer
from support.homes import age, own_home
from support.instances import instance
from support.media_files import made
from support.secrets import key
from support.systems import needs_posix
from support.viewer import Session, attached, call, result

ROOT = Path(__file__).resolve().parents[2]
PYTHON, SHELL = (
    re.compile(rf"^(<!-- not run: [^\n]+ -->\n+)?```{language}\n(.*?)^```$", re.MULTILINE | re.DOTALL)
    for language in ("python", "sh")
)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The only programs beside chatmedia that a command may use.
PROGRAMS = ("bash", "cat", "cp", "echo", "gzip", "head", "mkdir", "printf", "rm")
# Each example's arguments, and something that it must print.
EXAMPLES = {
    # `test_benches.py` runs the whole of this one.
    "demo.py": (["log.jsonl"], "The store"),
    "many_machines.py": (["photos", "store", "--export", "tables"], "logs: 2"),
    "review_photos.py": (["photos", "--model", "anthropic:claude-sonnet-5-6"], "second.png"),
    # `test_web_app.py` puts requests to this one.
    "web_app.py": (["--help"], "curl"),
}


@pytest.fixture
def folder(tmp_path):
    image = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png()).decode()}
    files = {
        "photo.jpg": made("jpeg"),
        "photo.heic": made("heic"),
        "screenshot.png": png(),
        "large.png": png(side=100),
        "report.pdf": made("pdf"),
        "log.jsonl": json.dumps({"type": "image", "source": image}).encode() + b"\n",
        "stuck.jsonl": bytes(stuck_logs.Session().user(stuck_logs.image(png()[:1500]))),
        "photos/first.jpg": made("jpeg"),
        "photos/second.png": png(),
        "scans/a.pdf": made("pdf"),
    }
    for name, data in files.items():
        (tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "work" / name).write_bytes(data)
    return tmp_path / "work"


def plausible(request):
    """Calls the first tool once, and then answers to the schema if there is one."""
    if request.tools and not request.values("result"):
        name, parameters = next(iter(request.tools.items()))
        return Answer(calls=[(name, instance(parameters, Random(0)))])
    return json.dumps(instance(request.schema, Random(0))) if request.schema else "A cat on a sofa."


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A session of Claude Code that is 100 days old, with a picture and a key, and a copy of it in `~/logs`."""
    home = own_home(tmp_path / "home", monkeypatch)
    session = Session(home / ".claude/projects/shop/1f3c.jsonl")
    session.user("Why do we hit the rate limit?", attached(png(side=100)), cwd="/work/shop")
    session.assistant(call("1", "Bash", command="env"))
    session.user(result("1", f"ANTHROPIC_API_KEY={key()}"))
    session.assistant("The client retries at once after each connection refused.")
    age(session.path, days=100)
    (home / "logs").mkdir()
    shutil.copy2(session.path, home / "logs/monday.jsonl")
    return home


@pytest.fixture
def environment(provider, home, tmp_path):
    provider.default = plausible
    # The proxy keeps any other address from being reached, and the path any `claude` program from being found.
    proxies = dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), provider.url) | {"NO_PROXY": "127.0.0.1"}
    return os.environ | provider.environment() | proxies | {"PATH": str(tmp_path / "bin")}


@pytest.fixture
def shell(environment, folder, tmp_path):
    (tmp_path / "bin").mkdir()
    for program in PROGRAMS:
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    script = tmp_path / "bin/chatmedia"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m chatmedia "$@"\n')
    script.chmod(0o755)

    def run(command):
        if exported := re.match(r"export (\w+)=(\S+)", command):
            environment[exported[1]] = exported[2]
        options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL, "text": True}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["bash", "-o", "pipefail", "-c", command], **options, **pipes) as process:
            output, expected = "", {1} if "exits with 1" in command else {0}
            if "until Ctrl-C" in command:
                output, expected = process.stdout.readline(), {0, 130, -signal.SIGINT}
                process.send_signal(signal.SIGINT)
            output += process.stdout.read()
        assert (process.returncode in expected, "Traceback" in output) == (True, False), (
            f"{command}\n{output}"
        )

    return run


@pytest.fixture
def python(environment, folder):
    def run(*arguments):
        command = [sys.executable, "-W", "error::DeprecationWarning:__main__", *map(str, arguments)]
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def pages_with(block):
    return [page for page in PAGES if block.search(page.read_text(encoding="utf-8"))]


@needs_posix("a Unix shell")
@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with(SHELL), ids=lambda page: page.name)
def test_the_commands_of_a_page_run(page, shell, provider):
    for block in SHELL.finditer(page.read_text(encoding="utf-8")):
        assert subprocess.run(["bash", "-n"], input=block[2], text=True).returncode == 0
        if not block[1]:
            # A command is a line with those that continue it, or with its here-document.
            for command in re.findall(
                r"^(?:.*<<'EOF'\n(?s:.*?)\nEOF|[^#\n](?:.*\\\n)*.*)$", block[2], re.MULTILINE
            ):
                shell(command.replace("http://localhost:8080", provider.url))


@pytest.mark.slow
@pytest.mark.parametrize("page", pages_with(PYTHON), ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, python, provider, tmp_path):
    text, program = page.read_text(encoding="utf-8"), ""
    # The requests of that page are other libraries' own.
    provider.validate = page.name != "pack.md"
    for block in PYTHON.finditer(text):
        ast.parse(block[2], page.name)
        if not block[1]:
            # A traceback then has the page's line numbers.
            program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + block[2]
    script = tmp_path / f"{page.stem}_md.py"
    script.write_text(program.replace("http://localhost:8080", provider.url), encoding="utf-8")
    python(script)


@pytest.mark.slow
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda example: example.name)
def test_an_example_runs(example, python):
    arguments, expected = EXAMPLES[example.name]
    assert expected in python(example, *arguments)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    readme, pages = ROOT / "README.md", sorted(ROOT.glob("docs/*.md"))
    broken = []
    for page in (readme, *pages):
        for name, anchor in re.findall(
            r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append((page.name, name, anchor))
    assert broken == []
    assert [
        page.name for page in pages if f"(docs/{page.name})" not in readme.read_text(encoding="utf-8")
    ] == []

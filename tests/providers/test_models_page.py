"""The table of models in docs/hosts.md is made from the profiles. Running this file writes it again."""

import re
from dataclasses import fields
from pathlib import Path

from chatmedia import ProfileOptions
from chatmedia.providers._hosts import parse_model
from chatmedia.providers._limits import type_names
from chatmedia.providers._profiles import Profile, profile_of

PAGE = Path(__file__).resolve().parents[2] / "docs" / "hosts.md"
GENERATED = re.compile(r"(?<=test_models_page\.py\. -->\n).*(?=<!-- End of the generated table)", re.DOTALL)
MODELS = [
    *("anthropic:claude-sonnet-5-6", "anthropic:claude-haiku-4-5"),
    *("openai:gpt-6.3-astra", "openai:gpt-6-luna", "openai:gpt-audio-1.5", "openai:o3-mini"),
    *("gemini:gemini-4-hydrogen", "gemini:gemma-4-31b-it", "vertex:gemini-4-hydrogen"),
    *("openrouter:*", "mistral:*", "ollama:*", "openai-compatible:*", "claude-local:*"),
]
HEADER = ["Model", "Images", "PDF pages", "Sound", "Video", "Images in a request", "MB in a request"]


def formats(profile, kind):
    types = {name: name for name in profile.types if name.startswith(kind)}
    return type_names(Profile(types=types)) if types else "no"


def row(model):
    profile = profile_of(*parse_model(model))
    pages = f"{profile.max_pages:,}" if profile.max_pages else "yes"
    images = formats(profile, "image/")
    return [
        f"`{model}`",
        images,
        pages if "application/pdf" in profile.types else "no",
        formats(profile, "audio/"),
        formats(profile, "video/"),
        f"{profile.max_images:,}" if profile.max_images and images != "no" else "",
        f"{profile.max_request_bytes // 10**6}" if profile.max_request_bytes else "",
    ]


def current_page():
    header, *rows = (f"| {' | '.join(cells)} |" for cells in (HEADER, *map(row, MODELS)))
    table = "\n".join(["", header, "|---" * len(HEADER) + "|", *rows, "", ""])
    page, count = GENERATED.subn(table, PAGE.read_text(encoding="utf-8"))
    assert count == 1
    return page


def test_the_table_is_current():
    assert PAGE.read_text(encoding="utf-8") == current_page(), (
        "run python tests/providers/test_models_page.py"
    )


def test_each_field_of_a_profile_is_explained():
    assert [each.name for each in fields(Profile) if f" {each.name}: " not in ProfileOptions.__doc__] == []


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")

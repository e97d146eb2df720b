"""All the tasks of a request as one text and one schema, so that their material is paid for once."""

import json
from collections.abc import Mapping
from typing import Any

from jsonschema.exceptions import best_match
from referencing import Registry

from ..chat._targets import Target
from ..providers._wire import Json, without_none
from ._probabilities import labelled
from ._request import Decision, Extraction
from ._schemas import Validator, describes_an_object, embedded, or_null

INSTRUCTIONS = """\
Answer each task below from the text and attachments above. Reply with one JSON object that has each task's \
answer under the task's name.
- To decide, answer {"value": one of the options, exactly as it is written}.
- To extract, answer an object with the task's keys, or of its schema. With neither, answer {"value": what you found}.
- Never invent: what is not there is null. Give extracted text in the task's language, if it has one.

Tasks:
"""
ANY_VALUE = {
    "anyOf": [
        *({"type": kind} for kind in ("string", "number", "boolean")),
        {"type": "array", "items": {"type": "string"}},
        {"type": "null"},
    ]
}


class Questions(Target):
    """The target of a task request. It accepts only a reply that answers every task."""

    def __init__(self, tasks: Mapping[str, Decision | Extraction], language: str | None) -> None:
        self.measured = {
            name: labelled(task.options)
            for name, task in tasks.items()
            if isinstance(task, Decision) and task.probabilities
        }
        """The options of each decision that wants probabilities, under the texts that the model is shown."""
        tasks = dict(tasks)
        for name, options in self.measured.items():
            tasks[name] = tasks[name].model_copy(update={"options": list(options)})
        definitions: Json = {"value": ANY_VALUE}
        shapes = {name: _shape(task, definitions) for name, task in tasks.items()}
        self.schema = _object(shapes) | {"$defs": definitions}
        lines = (f"{name}: {_in_words(task, language)}" for name, task in tasks.items())
        self.text = INSTRUCTIONS + "\n".join(lines)
        self._decisions = {
            name: [{"value": option} for option in task.options]
            for name, task in tasks.items()
            if isinstance(task, Decision)
        }
        """The valid answers to each decision."""
        self._validator = Validator(self.schema, registry=Registry())
        self._validate = self._results

    def _results(self, answer: Any) -> dict[str, Json]:
        # Python parses a lone surrogate and 1e999, but a response cannot hold them. This raises for both.
        json.dumps(answer, allow_nan=False, ensure_ascii=False).encode()
        for name, options in self.measured.items():
            # A server that ignores the schema may let the model leave out an option's letter.
            for shown, option in options.items():
                if (
                    option not in options
                    and isinstance(answer, dict)
                    and answer.get(name) == {"value": option}
                ):
                    answer[name] = {"value": shown}
        if not self._is_only_decisions(answer) and (error := best_match(self._validator.iter_errors(answer))):
            raise ValueError(f"{error.json_path}: {error.message}")
        for name, options in self.measured.items():
            answer[name] = {"value": options[answer[name]["value"]]}
        return {name: answer[name] for name in self.schema["properties"]}

    def _is_only_decisions(self, answer: Any) -> bool:
        """Whether all tasks are decisions, each with a valid answer. This is many times quicker than the validator."""
        names = self.schema["properties"].keys()
        has_names = isinstance(answer, dict) and answer.keys() == names
        return has_names and all(answer[name] in self._decisions.get(name, ()) for name in names)


def _object(properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _shape(task: Decision | Extraction, definitions: Json) -> Json:
    if isinstance(task, Decision):
        return _object({"value": {"type": "string", "enum": list(dict.fromkeys(task.options))}})
    if task.json_schema is None:
        return _object({key: {"$ref": "#/$defs/value"} for key in task.keys or ["value"]})
    shape = embedded(task.json_schema, definitions)
    if not describes_an_object(task.json_schema):
        return _object({"value": or_null(shape)})
    return shape | {"type": "object"}


def _in_words(task: Decision | Extraction, language: str | None) -> str:
    """Describes a task in full, because a server may enforce the schema without showing it to the model."""
    if isinstance(task, Decision):
        asked, details = task.question, without_none(Options=task.options, Instruction=task.instruction)
    else:
        asked = f"Extract: {task.instruction}"
        details = without_none(Keys=task.keys, Language=task.target_language or language)
        if schema := task.json_schema:
            details["Schema" if describes_an_object(schema) else 'Schema of "value"'] = schema
    lines = (f"  {label}: {json.dumps(value, ensure_ascii=False)}" for label, value in details.items())
    return "\n".join([asked, *lines])

"""The last word on whether an answer is valid."""

import re
from typing import Any

from jsonschema_rs import JsonTextValidator, ValidationError

from ferrule.core.backend import Violation
from ferrule.schema.drafts import subschemas
from ferrule.schema.errors import SchemaError, pointer
from ferrule.schema.patterns import tolerated
from ferrule.schema.values import Node, decode, encode

_DRAFTS = {
    2020: "https://json-schema.org/draft/2020-12/schema",
    2019: "https://json-schema.org/draft/2019-09/schema",
    7: "http://json-schema.org/draft-07/schema#",
    6: "http://json-schema.org/draft-06/schema#",
    4: "http://json-schema.org/draft-04/schema#",
}
_NAMED = re.compile(r"draft(?:-0|/)(2020|2019|7|6|4)")


class Validator:
    """A schema is read in the draft that it names, or else in one in which it is valid."""

    def __init__(self, source: bytes) -> None:
        self.schema = schema = decode(source)
        _prepare(schema)
        named = isinstance(schema, dict) and _NAMED.search(str(schema.get("$schema")))
        refusals = []
        for self.draft in dict.fromkeys([int(named[1]), 7, 4] if named else _DRAFTS):
            marked = (
                schema | {"$schema": _DRAFTS[self.draft]} if isinstance(schema, dict) else schema
            )
            try:
                text = encode(marked).decode()
                self._validator = JsonTextValidator(text, validate_formats=True, offline=True)
                return
            except ValidationError as error:
                refusals.append(SchemaError(error.message[:300], _place(schema, error)))
            except ValueError as error:
                refusals.append(SchemaError(str(error)))
        raise refusals[0]

    def violation(self, text: str) -> Violation | None:
        try:
            self._validator.validate(text)
        except ValidationError as error:
            keyword = str(error.schema_path[-1]) if error.schema_path else "false"
            where = pointer(error.instance_path) or "the root"
            message = f"`{keyword}` fails at {where}: {error.message[:300]}"
            return Violation(text, message, error.instance_path, keyword)
        except ValueError as error:
            return Violation(text, f"it is not JSON: {error}")
        return None


def _prepare(schema: Any) -> None:
    if isinstance(schema, dict):
        for member, _ in subschemas(schema):
            _prepare(member)
        if isinstance(schema.get("pattern"), str):
            schema["pattern"] = tolerated(schema["pattern"])
        if schema.get("nullable") is True:
            _admit_null(schema)


def _admit_null(schema: Node) -> None:
    """Rewrite OpenAPI's `nullable` in place, leaving properties where references find them."""
    if isinstance(named := schema.get("type"), str | list) and "null" not in named:
        schema["type"] = [named, "null"] if isinstance(named, str) else [*named, "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        schema["enum"].append(None)
    words = ("$ref", "const", "allOf", "anyOf", "oneOf", "not")
    if rest := {word: schema.pop(word) for word in words if word in schema}:
        schema["anyOf"] = [rest, {"type": "null"}]


def _place(schema: Any, error: ValidationError) -> str:
    """The library gives no path for a reference that it cannot follow."""
    pending = [] if error.instance_path else [(schema, "#")]
    for member, path in pending:
        reference = member.get("$ref") if isinstance(member, dict) else None
        name = isinstance(reference, str) and reference.lstrip("#").partition("#")[0]
        if name and (f"'{name}'" in error.message or f"/{name}'" in error.message):
            return f"{path}/$ref"
        pending += subschemas(member, path)
    return "#" + pointer(error.instance_path)

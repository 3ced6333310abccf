"""The last word on whether an answer is valid."""

from jsonschema_rs import JsonTextValidator, ValidationError

from ferrule.core.backend import Violation
from ferrule.schema.errors import SchemaError, pointer


class Validator:
    def __init__(self, source: bytes) -> None:
        try:
            self._validator = JsonTextValidator(
                source.decode(), validate_formats=True, offline=True
            )
        except ValidationError as error:
            raise SchemaError(error.message[:300], "#" + pointer(error.instance_path)) from None
        except ValueError as error:
            raise SchemaError(str(error)) from None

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

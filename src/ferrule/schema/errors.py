"""Why a schema is refused."""

from collections.abc import Iterable


def pointer(path: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


class SchemaError(ValueError):
    """`path` is the JSON Pointer of the keyword at fault, after a `#`."""

    def __init__(self, reason: str, path: str = "#") -> None:
        super().__init__(reason, path)
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        return f"at {self.path}: {self.reason}"

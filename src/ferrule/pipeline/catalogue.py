"""The models on offer."""

from collections.abc import Iterator
from fnmatch import fnmatchcase

import msgspec

from ferrule.config import ModelConfig
from ferrule.core.backend import Backend
from ferrule.core.errors import ApiError
from ferrule.core.events import Usage
from ferrule.store.keys import Caller


class Model:
    def __init__(self, id: str, config: ModelConfig, backend: Backend) -> None:
        self.id = id
        self.config = config
        self.backend = backend
        self.price_record = msgspec.json.encode(config.price).decode()

    def cost(self, usage: Usage) -> int:
        return 1 if self.config.billing == "calls" else self.config.price.of(usage)

    def worst_case(self, prompt: int, output: int) -> int:
        return 1 if self.config.billing == "calls" else self.config.price.at_most(prompt, output)

    def open_to(self, caller: Caller) -> bool:
        return caller.models is None or self.id.casefold() in map(str.casefold, caller.models)


class Catalogue:
    def __init__(self, models: list[Model], default: str | None) -> None:
        self._models = {model.id.casefold(): model for model in models}
        self.default = self._models[default.casefold()] if default else models[0]

    def __iter__(self) -> Iterator[Model]:
        return iter(self._models.values())

    def find(self, name: str | None) -> Model | None:
        if not name:
            return self.default
        name = name.casefold()
        aliased = (
            model
            for model in self._models.values()
            if any(fnmatchcase(name, alias.casefold()) for alias in model.config.aliases)
        )
        return self._models.get(name) or next(aliased, None)

    def resolve(self, name: str | None, caller: Caller) -> Model:
        if (model := self.find(name)) is None:
            known = [model.id for model in self.open_to(caller)]
            raise ApiError(400, f"unknown model: {name}", "model_not_found", "model", known)
        if not model.open_to(caller):
            raise ApiError(403, f"This key may not use {name or model.id}", param="model")
        return model

    def open_to(self, caller: Caller) -> list[Model]:
        return [model for model in self._models.values() if model.open_to(caller)]

"""Objects made again from their stored fields, without calling their constructors.

A resume makes thousands of our own records, so what is the same for all of one class is worked out once.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from typing import Any

from pydantic import BaseModel

from planner_agent.storage.moved import IMPLIED_FIELDS, RENAMED_FIELDS, our_class, unknown_data

Builder = Callable[[dict[str, Any]], Any]
_NOTHING_ELSE = {"__pydantic_extra__": None, "__pydantic_private__": None}


def rebuild(cls: Any, value: Any) -> Any:
    """An object of any class. Without the class, its fields stay as they are."""
    if cls is None:
        return value
    if issubclass(cls, BaseModel):
        return _model(cls, value)
    if issubclass(cls, Enum):
        return cls(value)
    if issubclass(cls, tuple):
        return tuple.__new__(cls, value)
    if not is_dataclass(cls):
        return value
    return _with_fields(cls, value)


def _model(cls: type[BaseModel], values: dict[str, Any]) -> BaseModel:
    """`model_construct` looks for aliases first, and one field's alias may be another's name."""
    model = cls.model_construct(**values)
    declared = cls.__pydantic_fields__
    if any(field.alias != name and field.alias in declared for name, field in declared.items()):
        for name, field in declared.items():
            vars(model)[name] = values[name] if name in values else field.get_default(call_default_factory=True)
    return model


@cache
def our_builder(stored_name: str) -> Builder:
    """Fields that were added since take their defaults. One that we do not know would be lost, so it is refused."""
    cls: Any = our_class(stored_name)
    name = f"{cls.__module__}:{cls.__qualname__}"
    implied, renamed = IMPLIED_FIELDS.get(stored_name), RENAMED_FIELDS.get(name)
    if issubclass(cls, BaseModel):
        known, make = frozenset(cls.model_fields), _model_builder(cls)
    else:
        known, make = frozenset(field.name for field in fields(cls)), _dataclass_builder(cls)

    def build(values: dict[str, Any]) -> Any:
        if implied:
            values = implied | values
        if renamed:
            values = {now: value for field, value in values.items() if (now := renamed.get(field, field))}
        if not known.issuperset(values):
            raise unknown_data(f"the field {min(values.keys() - known)!r} of {name!r}")
        return make(values)

    return build


def _dataclass_builder(cls: Any) -> Builder:
    factories = [(field.name, field.default_factory) for field in fields(cls) if field.default_factory is not MISSING]

    def build(values: dict[str, Any]) -> Any:
        for name, factory in factories:
            if name not in values:
                values[name] = factory()
        return _with_fields(cls, values)

    return build


def _model_builder(cls: type[BaseModel]) -> Builder:
    """Gives what `model_construct` does, in a fraction of its time, by the way in which a model is unpickled."""
    declared = cls.model_fields
    if cls.__pydantic_post_init__ or any(field.default_factory for field in declared.values()):
        return partial(rebuild, cls)
    defaults = {name: field.default for name, field in declared.items()}
    required = frozenset(name for name, field in declared.items() if field.is_required())
    mutable = [name for name, default in defaults.items() if isinstance(default, list | dict)]

    def build(values: dict[str, Any]) -> Any:
        if not values.keys() >= required:
            return rebuild(cls, values)
        state = defaults | values
        for name in mutable:
            if name not in values:
                state[name] = copy(state[name])
        model = object.__new__(cls)
        model.__setstate__({"__dict__": state, "__pydantic_fields_set__": set(values), **_NOTHING_ELSE})
        return model

    return build


def _with_fields(cls: Any, values: dict[str, Any]) -> Any:
    rebuilt = object.__new__(cls)
    for name, value in values.items():
        object.__setattr__(rebuilt, name, value)
    return rebuilt

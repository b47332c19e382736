"""Names for users' classes in stored data. Looking one up never imports a module."""

import sys
from functools import reduce
from weakref import WeakValueDictionary

_seen: WeakValueDictionary[str, type] = WeakValueDictionary()


def class_name(cls: type) -> str:
    name = f"{cls.__module__}:{cls.__qualname__}"
    _seen[name] = cls  # a class defined inside a function can be found in no other way
    return name


def loaded_class(name: str) -> type | None:
    module, _, path = name.partition(":")
    found: object = _seen.get(name) or reduce(
        lambda owner, part: getattr(owner, "__dict__", {}).get(part), path.split("."), sys.modules.get(module)
    )
    return found if isinstance(found, type) else None

"""NumPy and pandas values taken apart into plain ones, with their dtypes. Neither library is required."""

from datetime import UTC, timezone
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo


def _library(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def is_array(value: Any) -> bool:
    return _library(value) in ("numpy", "pandas") and bool(getattr(value, "shape", ()))


def take_apart(value: Any) -> list[Any] | None:
    """`[kind, *parts]`, or None for any other object. Parts may need taking apart in turn."""
    if _library(value) == "numpy" and hasattr(value, "dtype"):
        if hasattr(value, "mask") or not value.dtype.itemsize:
            return None
        dtype = value.dtype
        items = value.ravel().tolist() if dtype.hasobject or dtype.kind == "T" else value.tobytes()
        name = "T" if dtype.kind == "T" else dtype.str
        return ["numpy", dtype.descr if dtype.names else name, list(value.shape), items]
    if _library(value) != "pandas":
        return None
    pd = import_module("pandas")
    if isinstance(value, pd.DataFrame):
        return ["frame", value.index, value.columns, [_column(column) for _, column in value.items()]]
    if isinstance(value, pd.Series):
        return ["series", value.index, value.name, _column(value)]
    if isinstance(value, pd.RangeIndex):
        return ["range", value.name, value.start, value.stop, value.step]
    if isinstance(value, pd.MultiIndex):
        return ["levels", list(value.names), [value.get_level_values(n) for n in range(value.nlevels)]]
    if isinstance(value, pd.Index):
        return ["index", value.name, _column(value), getattr(value, "freqstr", None)]
    if isinstance(value, pd.Timestamp):
        return ["Timestamp", value.asm8, value.tz and _zone(value.tz)]
    if isinstance(value, pd.Timedelta):
        return ["Timedelta", value.asm8]
    if isinstance(value, pd.Period):
        return ["Period", str(value), value.freqstr]
    if isinstance(value, pd.Interval):
        return ["Interval", value.left, value.right, value.closed]
    return ["missing", value is pd.NA] if value is pd.NA or value is pd.NaT else None


def _zone(zone: Any) -> Any:
    """The standard library's zones are stored as they are, and others by name or else as UTC."""
    return zone if isinstance(zone, timezone | ZoneInfo) else getattr(zone, "zone", None) or UTC


def _column(column: Any) -> list[Any]:
    values, dtype = column.array, column.dtype
    if dtype.name == "category":
        return ["category", values.codes, dtype.categories, dtype.ordered]
    if getattr(dtype, "tz", None):
        return ["zoned", values.tz_convert(None).to_numpy(), _zone(dtype.tz)]
    return ["plain", column.to_numpy() if _library(dtype) == "numpy" else column.tolist(), str(dtype)]


def put_together(parts: list[Any]) -> Any:
    if parts[0] == "numpy":
        np = import_module("numpy")
        _, dtype, shape, items = parts
        flat = np.frombuffer(items, dtype).copy() if isinstance(items, bytes) else np.fromiter(items, dtype)
        return flat.reshape(shape)[()]
    pd = import_module("pandas")

    def column(kind: str, values: Any, *rest: Any) -> Any:
        if kind == "category":
            return pd.Series(pd.Categorical.from_codes(values, *rest))
        if kind == "zoned":
            return pd.Series(values).dt.tz_localize("UTC").dt.tz_convert(*rest)
        return pd.Series(values, dtype=rest[0])

    match parts:
        case ["frame", index, labels, columns]:
            frame = pd.DataFrame({n: column(*each) for n, each in enumerate(columns)}, index=range(len(index)))
            return frame.set_axis(index).set_axis(labels, axis=1)
        case ["series", index, name, values]:
            return column(*values).set_axis(index).rename(name)
        case ["range", name, *bounds]:
            return pd.RangeIndex(*bounds, name=name)
        case ["levels", names, levels]:
            return pd.MultiIndex.from_arrays(levels, names=names)
        case ["index", name, values, frequency]:
            index = pd.Index(column(*values), name=name)
            return type(index)(index, freq=frequency) if frequency else index
        case ["Timestamp", moment, zone]:
            return pd.Timestamp(moment, tz=UTC).tz_convert(zone)
        case ["Timedelta" | "Period" | "Interval" as kind, *arguments]:
            return getattr(pd, kind)(*arguments)
    return pd.NA if parts[1] else pd.NaT

"""A cached property without a lock."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):  # noqa: N801 (a decorator)
    """Turns a method into a property that is computed once for each instance.

    Before Python 3.12, `functools.cached_property` has one lock for all instances. Threads then
    wait for one another, and a process that is forked meanwhile waits for ever. Without a lock, two
    threads may both compute the value.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, cls: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = self.compute(instance)
        vars(instance)[self.compute.__name__] = value  # later look-ups find this first
        return value

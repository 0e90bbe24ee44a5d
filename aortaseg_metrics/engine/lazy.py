"""Properties without a lock, which an attribute of the instance overrides."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as lazy
    from functools import cached_property as unless_set
else:

    class lazy(cached_property):
        """On Python 3.11, `cached_property` holds one lock per class, which would run threads in turn."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value

    class unless_set(cached_property):
        """Worked out at each reading, in an instance that has no such attribute."""

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            return self if instance is None else self.func(instance)


__all__ = ["lazy", "unless_set"]

"""A `cached_property` with no lock, as Python has had since 3.12.

Before that, all instances share one. A fit that waits for a round while it holds that
lock would block the fits beside it for ever.
"""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    cached_property = functools.cached_property
else:

    class cached_property(functools.cached_property):
        """Computes a value once, and keeps it in the instance."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.attrname] = self.func(instance)
            return value

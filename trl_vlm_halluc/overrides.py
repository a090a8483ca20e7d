"""Change an object's attributes for a while."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def overridden(owner: object, **values: object) -> Iterator[None]:
    """Afterwards, an attribute that came from the owner's class, such as a method, comes from there again."""
    with ExitStack() as restore:
        for name, value in values.items():
            if name in vars(owner) or not hasattr(type(owner), name):
                restore.callback(setattr, owner, name, getattr(owner, name))
            else:
                restore.callback(delattr, owner, name)
            setattr(owner, name, value)
        yield

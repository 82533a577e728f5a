"""Mutual exclusion of the calls that update one estimator."""

import os
import threading
import weakref
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

MethodT = TypeVar("MethodT", bound=Callable[..., Any])


class _LockRegistry:
    """A lock for each object that has a call in progress.

    The locks are kept outside the objects, which therefore remain copyable and picklable.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """Forget all locks. After a fork, the threads that held them no longer exist."""
        self._registry_lock = threading.Lock()
        self._locks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def get_lock(self, owner: object) -> Any:
        """Return the lock of `owner`, which lives for as long as a caller refers to it."""
        with self._registry_lock:
            return self._locks.setdefault(id(owner), threading.RLock())


_REGISTRY = _LockRegistry()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_REGISTRY.reset)


def synchronized(method: MethodT) -> MethodT:
    """Decorate a method that reads and then replaces `_state`, so that no update is lost."""

    @wraps(method)
    def call_with_lock(self: object, *arguments: Any, **keywords: Any) -> Any:
        lock = _REGISTRY.get_lock(self)
        with lock:
            return method(self, *arguments, **keywords)

    return cast(MethodT, call_with_lock)

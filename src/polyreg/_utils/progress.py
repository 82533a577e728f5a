"""The progress bar of `verbose=True`."""

from typing import Self

from .optional_imports import import_optional


class ProgressBar:
    """A context manager that shows a tqdm bar if `is_enabled`, and otherwise does nothing."""

    def __init__(self, *, is_enabled: bool, total: int | None, unit: str = "chunk") -> None:
        self._bar = None
        if is_enabled:
            tqdm = import_optional("tqdm.auto", extra="progress").tqdm
            self._bar = tqdm(total=total, desc="polyreg", unit=unit, leave=False)

    def advance(self) -> None:
        """Count one completed unit."""
        if self._bar is not None:
            self._bar.update()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        if self._bar is not None:
            self._bar.close()

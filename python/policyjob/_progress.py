"""A job's progress, on standard error."""

import sys
import time

# A shorter job shows none.
DELAY_SECONDS = 0.5


class Progress:
    """One line that is redrawn in a terminal or a notebook, and elsewhere a line for each stage."""

    def __init__(self, is_shown: bool) -> None:
        self._is_shown = is_shown and sys.stderr is not None
        self._redraws = self._is_shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._began = time.monotonic()
        self._line = ""

    def show(self, stage: str, share: float) -> None:
        if not self._is_shown or time.monotonic() - self._began < DELAY_SECONDS:
            return
        line = f"{stage:8} {int(100 * share):3}%"
        if self._redraws and line != self._line:
            print("\r" + line, end="", file=sys.stderr, flush=True)
        elif not self._redraws and not self._line.startswith(stage):
            print(line, file=sys.stderr, flush=True)
        self._line = line

    def clear(self) -> None:
        if self._redraws and self._line:
            print("\r" + " " * len(self._line) + "\r", end="", file=sys.stderr, flush=True)

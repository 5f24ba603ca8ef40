"""Shows a run's progress on one line of a notebook or a terminal, and passes on the rest."""

import logging
import shutil
import sys
import time
from contextlib import AbstractContextManager
from typing import Any

from ._errors import warn

_LOG = logging.getLogger("glmfeed")
_QUIET_SECONDS = 0.5  # A run that is over by then shows nothing.


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class Progress(AbstractContextManager["Progress"]):
    """Takes the core's status, log and warnings. Leaving a `with` removes the status."""

    def __init__(self, prints_log: bool = False) -> None:
        """With `prints_log`, the log also goes to standard error, as for a run that others join."""
        self._prints_log = prints_log
        self._start = time.monotonic()
        self._is_shown = False
        self._display: Any = None

    def __exit__(self, *exception: object) -> None:
        self.show("")

    def __call__(self, channel: str, text: str) -> None:
        if channel == "status":
            self.show(text)
        elif channel == "warning":
            self.show("")
            warn(text)
        else:
            _LOG.info("%s", text)
            if self._prints_log:
                self.show("")
                print(text, file=sys.stderr, flush=True)

    def show(self, status: str) -> None:
        """Replaces the line. An empty status removes it."""
        if not (self._is_shown or (status and time.monotonic() - self._start > _QUIET_SECONDS)):
            return
        self._is_shown = bool(status)
        if _is_notebook():
            content = {"text/plain": status} if status else {}
            if self._display is None:
                display = sys.modules["IPython"].display.display
                self._display = display(content, raw=True, display_id=True)
            else:
                self._display.update(content, raw=True)
        elif sys.stderr is not None and sys.stderr.isatty():
            width = shutil.get_terminal_size().columns - 1
            print(f"\r\x1b[K{status[:width]}", end="", file=sys.stderr, flush=True)

"""The log of an attempt. Each process has a file of its own, because shared file systems cannot append safely."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"

package_logger = logging.getLogger("sweep")
package_logger.addHandler(logging.NullHandler())


class _BestEffortFileHandler(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """Drop the record: a full disk is reported by the next checkpoint, without a traceback."""


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    """Write the package's log records, from level INFO, to `path`."""
    handler, previous_level = _BestEffortFileHandler(path, encoding="utf-8"), package_logger.level
    handler.setFormatter(logging.Formatter(LOG_FORMAT))
    package_logger.addHandler(handler)
    package_logger.setLevel(previous_level or logging.INFO)
    try:
        yield
    finally:
        package_logger.setLevel(previous_level)
        package_logger.removeHandler(handler)
        with suppress(OSError):
            handler.close()

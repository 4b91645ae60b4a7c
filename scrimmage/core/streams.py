"""Standard output and error that may fail: a closed terminal, a pipe with no reader, or a narrow code page."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO

_CLOSED_ERRNOS = (errno.EPIPE, errno.EIO, errno.EINVAL, errno.EBADF)  # EINVAL is a broken pipe on Windows


class _ForgivingStream:
    """A text stream that escapes what it cannot encode, and drops what it cannot write."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except UnicodeEncodeError:
            encoding = self._stream.encoding
            self.write(text.encode(encoding, "backslashreplace").decode(encoding))
        except OSError as error:
            self._silence_if_closed(error)
        return len(text)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._silence_if_closed(error)

    def _silence_if_closed(self, error: OSError) -> None:
        """Redirect a closed stream to the null device. Otherwise Python's flush at exit fails, and sets the status."""
        if error.errno in _CLOSED_ERRNOS:
            with suppress(OSError), open(os.devnull, "wb") as null:  # noqa: PTH123
                os.dup2(null.fileno(), self._stream.fileno())


@contextmanager
def forgiving_output() -> Iterator[None]:
    """Inside this block, `print` does not fail on a closed stream, or on a character that the code page lacks."""
    streams: list[Any] = [stream and _ForgivingStream(stream) for stream in (sys.stdout, sys.stderr)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        try:
            yield
        finally:
            for stream in filter(None, streams):
                stream.flush()

"""How any of aerodet's processes starts, and reports bad input."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from aerodet.allocator import reuse_freed_memory
from aerodet.errors import AerodetError
from aerodet.files import printable


def complain(message: object) -> None:
    """Print an error to stderr, above any progress bar."""
    tqdm.write(printable(f"aerodet: error: {message}"), file=sys.stderr)


def note(message: object) -> None:
    """Tell the user of something that was handled, such as files that were left out."""
    tqdm.write(printable(f"note: {message}"), file=sys.stderr)


def quiet_upstream() -> None:
    """Hide the notices that OpenMMLab's use of PyTorch draws; a user can do nothing about them."""
    if not sys.warnoptions:
        for category in (DeprecationWarning, FutureWarning):
            warnings.filterwarnings("ignore", category=category)
        warnings.filterwarnings("ignore", module=r"mm(engine|cv|det|yolo)\b")
        warnings.filterwarnings("ignore", "This DataLoader will create|.*pin_memory|torch.meshgrid|TypedStorage")
        # A 1×1 kernel has two spellings of the same memory layout.
        warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


@atexit.register
def _leave_quickly() -> None:
    """Python would spend a second of its exit searching PyTorch's modules for garbage, several times over."""
    if "triton" not in sys.modules:  # which would report each of its frozen objects as a leak
        gc.collect()
        gc.freeze()


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. It unwinds the program as Ctrl-C does, so that partial files are removed."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():  # only that one may set a handler
        yield
        return
    process = os.getpid()

    def stop(number: int, frame: object) -> None:
        if os.getpid() != process:  # a forked worker, which has no files of its own
            os._exit(128 + number)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not cut the cleaning short
        raise Terminated

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)


def guarded(job: Callable[[], int | None]) -> int:
    """Run `job`, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # class and file names may be in any script
    quiet_upstream()
    reuse_freed_memory()
    sys.path.append(os.getcwd())  # for a config's `custom_imports`
    try:
        with _unwinding_on_sigterm():
            return job() or 0
    except (AerodetError, OSError) as error:
        if os.environ.get("AERODET_DEBUG"):
            raise
        complain(f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else error)
        return 1
    except Terminated:
        complain("terminated")
        return 128 + signal.SIGTERM
    except KeyboardInterrupt:
        complain("interrupted")
        return 130

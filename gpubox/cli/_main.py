"""Running a command: one message for bad input, and a clean exit on a signal."""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .. import __version__
from ..data._messages import AnnotationWarning, HintedError
from . import _encode, _fit, _info, _inspect, _show
from ._terminal import as_option, complain

_COMMANDS = {"encode": _encode, "inspect": _inspect, "show": _show, "fit": _fit, "info": _info}
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_KILLED_BY = 128  # plus the number of the signal, as shells report it
_SIGPIPE = 13


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    _silence_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        with _unwinding_on_signals(), _plain_warnings():
            _COMMANDS[args.command].run(args)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would fail again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _KILLED_BY + _SIGPIPE
    except KeyboardInterrupt:
        complain("interrupted")
        return _KILLED_BY + signal.SIGINT
    except HintedError as error:
        complain(f"error: {error.spelled(as_option)}")
        return 1
    except (ValueError, OSError, ImportError, RuntimeError, MemoryError) as error:
        complain(f"error: {str(error) or type(error).__name__}")
        return 1
    return 0


def _silence_closed_streams() -> None:
    """Give closed streams the null device, or an output file would inherit their numbers."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode, errors="replace"))  # noqa: SIM115


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="gpubox", description="Turn VOC, COCO or YOLO annotations into anchor targets."
    )
    parser.add_argument("--version", action="version", version=f"gpubox {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.SUMMARY, description=module.SUMMARY)
        )
    return parser


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Make `kill` unwind the stack as Ctrl-C does, so that a half-written file is removed."""
    # A signal that is ignored, as under nohup, stays ignored.
    fatal = [number for number in _STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    for number in fatal:
        signal.signal(number, lambda received, _frame: sys.exit(_KILLED_BY + received))
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    def show(message: Warning | str, *_origin: object, **_target: object) -> None:
        complain(f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AnnotationWarning)  # the commands print the whole report
        warnings.simplefilter("ignore", DeprecationWarning)  # meant for a library's developers
        warnings.showwarning = show
        yield

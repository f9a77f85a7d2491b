"""How a policy fails."""

import sys
import traceback


class Error(Exception):
    """A failure that may pass, so the host tries again. Any other exception is reported with its file and line."""


class PermanentError(Error):
    """A failure that only a change can mend. A reconciler that raises it is not tried again until then."""


def describe(error: BaseException) -> str:
    """What the host is told. The place is the innermost that is neither the SDK's nor the standard library's."""
    if isinstance(error, Error):
        return printable(str(error))
    place = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "trimtab" and package not in sys.stdlib_module_names:
            place = f" ({frame.f_code.co_filename.rpartition('/')[2]}:{line})"
    return printable("".join([type(error).__name__, f": {error}" if str(error) else "", place]))


def printable(text: str) -> str:
    """The host takes only Unicode, and a Python string may hold half of a surrogate pair."""
    return text.encode(errors="backslashreplace").decode()

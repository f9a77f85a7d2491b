"""Times, durations and quantities, as Kubernetes writes them. `datetime.fromisoformat` reads a time."""

import math
import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from .errors import Error

_NUMBER = r"(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})"
_MICROSECONDS = {"h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}
_NANOSECONDS = {unit: size * 1000 for unit, size in _MICROSECONDS.items()}
_NANOSECONDS |= {"d": 24 * _NANOSECONDS["h"], "\u00b5s": 1000, "\u03bcs": 1000, "ns": 1}
_TERM = re.compile(f"({_NUMBER})(ms|[nu\u00b5\u03bc]s|[dhms])")
_DECIMAL = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]
_BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
_QUANTITY = re.compile(f"([+-]?)({_NUMBER})(?:([KMGTPE]i)|([numkMGTPE]?)|[eE]([+-]?[0-9]{{1,2}}))")
_NANOS = 10**9


def format_time(time: datetime, *, micro: bool = False) -> str:
    """In RFC 3339 and UTC, with a fraction only if it has one. The times of a Lease need `micro`."""
    if time.utcoffset() is None:
        raise ValueError("a time needs a zone, such as datetime.UTC")
    text = time.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="microseconds")
    return f"{text}Z" if micro else f"{text.rstrip('0').rstrip('.')}Z"


def parse_duration(text: str) -> timedelta:
    """Reads `5s`, `1h30m` or `7d`."""
    terms = _TERM.findall("0s" if text == "0" else text)
    if terms and (text == "0" or "".join(number + unit for number, unit in terms) == text):
        total = sum(Fraction(number) * _NANOSECONDS[unit] for number, unit in terms) // 1000
        if total < 2**64 // 1000:
            return timedelta(microseconds=total)
    raise Error(f"`{text}` is not a duration such as 5s or 1h30m")


def format_duration(duration: timedelta) -> str:
    """As Go reads it."""
    rest, text = abs(duration) // timedelta(microseconds=1), ""
    for unit, size in _MICROSECONDS.items():
        count, rest = divmod(rest, size)
        text += f"{count}{unit}" if count else ""
    return f"-{text}" if duration < timedelta() else text or "0s"


def parse_quantity(quantity: str | float) -> Fraction:
    """Reads `500m` or `1.5Gi` exactly. Like Kubernetes, it rounds away from zero to nine decimal places."""
    match = _QUANTITY.fullmatch(str(quantity))
    if match is None:
        raise Error(f"`{quantity}` is not a quantity such as 500m or 2Gi")
    sign, number, binary, decimal, exponent = match.groups()
    if binary:
        factor = Fraction(1024) ** _BINARY.index(binary)
    else:
        factor = Fraction(10) ** (int(exponent) if exponent else 3 * _DECIMAL.index(decimal) - 9)
    amount = Fraction(math.ceil(Fraction(number) * factor * _NANOS), _NANOS)
    return -amount if sign == "-" else amount


def format_quantity(quantity: Fraction | int, *, binary: bool = False) -> str:
    """With the largest suffix that leaves a whole number, such as `250m`, or with `binary` such as `512Mi`."""
    amount, step, suffixes = math.ceil(abs(Fraction(quantity)) * _NANOS), 1000, _DECIMAL
    if amount == 0:
        return "0"
    if binary and amount % _NANOS == 0:
        amount, step, suffixes = amount // _NANOS, 1024, _BINARY
    place = 0
    while amount % step == 0 and place + 1 < len(suffixes):
        amount, place = amount // step, place + 1
    return f"{'-' if quantity < 0 else ''}{amount}{suffixes[place]}"

"""Passes a question to `trimtab fake`, which is the host's own code."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from .. import wire
from ..errors import Error


class CallEnded(BaseException):
    """The host would end the call, as for a kind that may not be read. No `except Exception` in a policy hides it."""


def _program() -> str:
    found = os.environ.get("TRIMTAB_BIN") or shutil.which("trimtab")
    if found:
        return found
    for directory in [Path.cwd(), *Path.cwd().parents]:
        note = directory / ".trimtab/host"
        if note.is_file():
            return note.read_text(encoding="utf-8").strip()
    return "trimtab"


def ask(world: dict[str, Any], name: str, arguments: list[str]) -> list[str]:
    program = _program()
    question = f'{{"world":{wire.dumps(world)},"ask":{wire.dumps(name)},"arguments":[{",".join(arguments)}]}}'
    try:
        done = subprocess.run([program, "fake"], input=question, capture_output=True, encoding="utf-8", check=False)
    except OSError as error:
        advice = "install trimtab and put it on PATH, or set TRIMTAB_BIN to its path"
        raise CallEnded(f"a fake context needs the program {program} ({error.strerror}): {advice}") from None
    try:
        reply = json.loads(done.stdout)
    except ValueError:
        raise CallEnded(f"`{program} fake` failed, and may be too old: {done.stderr.strip()}") from None
    if "failure" in reply:
        raise CallEnded(reply["failure"])
    if "error" in reply:
        raise Error(reply["error"])
    return [wire.dumps(result) for result in reply["results"]]

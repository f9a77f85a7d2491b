"""`python -m trimtab.build` compiles the app.py of the working directory, and what it imports, to policy.wasm."""

import argparse
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_ENTRY = "trimtab_entry"
_COMPILER = """
import componentize_py
try:
    componentize_py.script()
except AssertionError as error:
    raise SystemExit(error)
"""


def _search_path(project: Path) -> list[Path]:
    """The project, and then where this interpreter finds packages. The module brings its own standard library."""
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    paths = dict.fromkeys([project, *(Path(entry).resolve() for entry in sys.path)])
    return [path for path in paths if path.is_dir() and path != standard and path.name != "lib-dynload"]


def build(project: Path) -> None:
    if not (project / "app.py").is_file():
        sys.exit(f"error: {project} has no app.py")
    if importlib.util.find_spec("componentize_py") is None:
        sys.exit(f"error: componentize-py is not installed; run `{sys.executable} -m pip install -r requirements.txt`")
    with tempfile.TemporaryDirectory() as directory:
        work = Path(directory)
        # A copy, since the compiler follows no link, and writes its own bytecode beside what it imports.
        shutil.copytree(_PACKAGE, work / "sdk/trimtab", ignore=shutil.ignore_patterns("__pycache__"))
        (work / f"sdk/{_ENTRY}.py").write_text("from trimtab.guest.app import Dispatcher, Setup\n")
        # Without an environment to search, the compiler would add that of pipenv or of the first python3 on PATH.
        (work / "lib/site-packages").mkdir(parents=True)
        command = [sys.executable, "-P", "-c", _COMPILER, "--quiet"]
        command += ["--wit-path", str(work / "sdk/trimtab/wit"), "--world", "dispatching-policy"]
        command += ["componentize", _ENTRY, "--output", str(work / "policy.wasm")]
        for path in [work / "sdk", *_search_path(project)]:
            command += ["--python-path", str(path)]
        environment = os.environ | {"VIRTUAL_ENV": directory, "RUST_BACKTRACE": "0"}
        result = subprocess.run(command, env=environment, stderr=subprocess.PIPE, text=True, check=False)
        # The compiler mounts each directory of the search path under a number.
        sys.stderr.write(re.sub(r'File "/[0-9]+/', 'File "', result.stderr))
        if result.returncode != 0:
            sys.exit("error: app.py could not be compiled")
        shutil.move(work / "policy.wasm", project / "policy.wasm")


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m trimtab.build", description=__doc__).parse_args()
    build(Path.cwd().resolve())

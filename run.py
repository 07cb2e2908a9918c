"""Try alsoliked from a clone, on any system. Each command first sets up what it needs in .venv.

python run.py demo              trains on a made-up sample, and shows some lists
python run.py test [OPTION...]  runs the tests, with these options for pytest
python run.py setup [EXTRA...]  only installs the package, with extras such as dev and spark
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")


def run(*command, folder=None):
    """Run a command, and exit with its code if it fails."""
    code = subprocess.call([str(word) for word in command], cwd=folder)
    if code:
        sys.exit(code)


def set_up(*extras):
    """Install the package and these extras, unless that has been done since pyproject.toml changed."""
    if not (VENV / ".created").exists():
        run(sys.executable, "-m", "venv", VENV)
        (VENV / ".created").touch()
    stamps = [VENV / f".has-{name}" for name in ("package", *extras)]
    changed_at = (ROOT / "pyproject.toml").stat().st_mtime
    if not all(stamp.exists() and stamp.stat().st_mtime >= changed_at for stamp in stamps):
        print(f"Installing into {VENV}; this takes a minute or two.", file=sys.stderr, flush=True)
        pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        run(*pip, "--editable", f".[{','.join(extras)}]" if extras else ".", folder=ROOT)
        for stamp in stamps:
            stamp.touch()
    # pip leaves this out of an editable install. Where Python keeps no bytecode, it is a third of each start.
    run(PROGRAMS / "python", "-m", "compileall", "-q", ROOT / "src")


def has_java():
    """macOS has a `java` that only says that there is none, so it has to be run."""
    return shutil.which("java") and subprocess.run(["java", "-version"], capture_output=True).returncode == 0


def main(command="", *arguments):
    if sys.version_info[:2] < (3, 11):  # noqa: UP036 - this file runs before anything is installed
        sys.exit("alsoliked needs Python 3.11 or newer; run this with one, as in: python3.12 run.py demo")
    if command == "demo":
        set_up()
        run(os.path.relpath(PROGRAMS / "alsoliked"), "demo", *arguments)
    elif command == "test":
        set_up("dev", *(["spark"] if has_java() else []))  # PySpark is large, and of no use without Java
        run(PROGRAMS / "python", "-m", "pytest", *arguments, folder=ROOT)
    elif command == "setup":
        set_up(*arguments)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(*sys.argv[1:])

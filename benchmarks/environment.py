"""The peers' own virtual environment, and a description of the machine."""

import os
import platform
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
# LensKit needs Torch. Point pip at PyTorch's CPU builds first, or it fetches gigabytes of CUDA.
PEERS = [
    "implicit==0.7.3",
    "irspack==0.5.2",
    "similaripy==0.7.0",
    "lenskit==2025.8.1",
    "scikit-surprise==1.1.5",
]
TEA_TASTING = ["tea-tasting==1.14.0"]
PINNED = ["torch==2.13.0", "pandas<3", "networkx"]


def add_peer_options(parser):
    parser.add_argument("--peers", type=Path, help="a Python that has the peers (default: install them)")


def peers_python(given, name="peers", packages=(*PINNED, *PEERS)):
    if given:
        return given
    folder = ROOT / "benchmarks" / ".work" / name
    if not (folder / "ready").exists():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin" / "python", "-m", "pip", "install", "-q", *packages], check=True)
        (folder / "ready").touch()
    return folder / "bin" / "python"


def untuned():
    """The environment, without the settings that would hold BLAS to an older CPU."""
    return {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}


def machine():
    from alsoliked.kernels.runtime.simd import LANES
    from alsoliked.machine import thread_count

    packages = ", ".join(f"{name} {version(name)}" for name in ("alsoliked", "numba", "numpy", "polars"))
    cores = f"{thread_count()} cores, {platform.machine()}, {32 * LANES}-bit vectors"
    return f"{cores}; Python {platform.python_version()}, {packages}"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*names):
    print()
    print_row(*names)
    print("|" + "---|" * len(names))

"""Run benchmarks and print a Markdown table of each: `python -m benchmarks [NAME ...]`."""

import argparse
import os
import pkgutil
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.timing import print_table
from recco import ReccoWarning

FOLDER = Path(__file__).parent
NAMES = [
    m.name for m in pkgutil.iter_modules([str(FOLDER)]) if m.name not in ("__main__", "timing")
]
ON_REQUEST = ["scale", "workers"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"of {', '.join(NAMES)}; default: all but the long ones"
    )
    parser.add_argument("--data", type=Path, default=os.environ.get("RECCO_DATA", "datasets"))
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is called {unknown.pop()}")
    if not (arguments.data / "splits").is_dir():
        parser.error(f"{arguments.data} has no splits/ folder: see datasets/README.md")
    warnings.simplefilter("ignore", ReccoWarning)  # every test file has a few unknown ids
    for name in arguments.names or [name for name in NAMES if name not in ON_REQUEST]:
        print_table(name, import_module(f"benchmarks.{name}").run(arguments.data))


if __name__ == "__main__":
    main()

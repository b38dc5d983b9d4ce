"""Run the benchmarks and print a Markdown table: `python -m benchmarks [--quick] [NAME ...]`."""

import argparse
import importlib
import logging
import pkgutil
from pathlib import Path

HELPERS = {
    "__main__",
    "harness",
    "clinical_table",
    "coverage_studies",
    "event_coverage",
    "fold_pooling",
    "further_coverage",
}
modules = pkgutil.iter_modules([str(Path(__file__).parent)])
FIRST = ["waits", "accuracy", "commands"]
names = FIRST + [one.name for one in modules if one.name not in {*HELPERS, *FIRST}]
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(names)}")
parser.add_argument("--quick", action="store_true", help="fewer shapes and repeats")
arguments = parser.parse_args()

logging.getLogger("auditkit").setLevel(logging.ERROR)  # advice on grids is beside the point here
header = None
for name in arguments.names or names:
    for row in importlib.import_module(f"benchmarks.{name}").run(arguments.quick):
        if header != row.header:
            header = row.header
            print(f"\n{header}\n{'|---' * (header.count('|') - 1)}|")
        print(row.as_row(), flush=True)

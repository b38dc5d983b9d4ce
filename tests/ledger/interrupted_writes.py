"""Meets each write of a small run with a fault, in turn. test_writer.py runs it.

Each attempt is a forked child, and forking is quick and safe only in a small process without
threads. It leaves the folders 0, 1, 2... and prints each attempt's exit status.
"""

import errno
import itertools
import os
import sys
import traceback
from pathlib import Path

from support_ledger import Author, make_plan

from auditkit.errors import InputError
from auditkit.ledger.writer import Ledger

PLAN = make_plan((), holdout=False) | {"stages": {"split": "1"}}
WRITES = ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir")


def finish(folder):
    """A run that resumes: a register, a stage and two reports."""
    with Ledger(folder).locked():
        pass
    author = Author(folder, PLAN).run()
    for number in range(len(author.ledger.entries), 4):
        author.report(f"report {number}")


def interrupted(folder, nth, fault):
    """Runs `finish` in a child whose `nth` change to the disk is met by `fault`."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    count = itertools.count()

    def hook(event, arguments):
        reading = event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if event in WRITES and not reading and next(count) == nth:
            fault()

    status = 99
    try:
        sys.addaudithook(hook)
        finish(folder)
        status = 0 if next(count) <= nth else 1
    except InputError as error:
        status = 1 if "No space left on device. Nothing sealed was lost" in str(error) else 98
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def kill():
    os._exit(1)


def fill_disk():
    raise OSError(errno.ENOSPC, "No space left on device")


if __name__ == "__main__":
    os.fsync = lambda descriptor: None  # only a power cut needs it
    parent, fault = Path(sys.argv[1]), {"kill": kill, "fill_disk": fill_disk}[sys.argv[2]]
    for nth in itertools.count():
        print(status := interrupted(parent / str(nth), nth, fault), flush=True)
        if status != 1:
            break

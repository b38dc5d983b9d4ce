"""The command line. Tables go to standard output; progress and errors to standard error."""

import errno
import os
import sys

from auditkit.ledger import verifier

_OUT_OF_MEMORY = (
    "This computer ran out of memory. Nothing sealed was lost, and the same command goes on from "
    "there. Close other programs, give `run` fewer `--workers`, or use a machine with more memory."
)


def main() -> None:
    verifier.print_any_letter()
    try:
        # The verifier has its own parser, and needs nothing but the standard library.
        if sys.argv[1:2] == ["verify"]:
            sys.exit(verifier.main(sys.argv[2:]))
        _run_app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)  # not 0: a failed check may have been cut short
    except KeyboardInterrupt:
        sys.exit(130)


def _run_app() -> None:
    from auditkit.cli.process import tune

    tune()
    from auditkit.cli.app import app
    from auditkit.cli.display import warn
    from auditkit.errors import AuditkitError

    try:
        app(prog_name="auditkit")
    except (AuditkitError, OSError, MemoryError) as error:
        if os.environ.get("AUDITKIT_TRACEBACK") or isinstance(error, BrokenPipeError):
            raise
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            message = _OUT_OF_MEMORY
        warn(*f"auditkit: {message}".splitlines())
        sys.exit(getattr(error, "exit_code", 2))

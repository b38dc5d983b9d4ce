"""The command line. Tables go to standard output; progress and errors to standard error."""

import os
import sys


def main() -> None:
    try:
        # The verifier has its own parser, and needs nothing but the standard library.
        if sys.argv[1:2] == ["verify"]:
            from auditkit.ledger import verifier

            sys.exit(verifier.main(sys.argv[2:]))
        _run_app()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)


def _run_app() -> None:
    # Our own workers use the cores, and a BLAS thread pool takes time just to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from auditkit.cli.app import app
    from auditkit.errors import AuditkitError
    from auditkit.ledger.verifier import printable

    try:
        app(prog_name="auditkit")
    except (AuditkitError, OSError) as error:
        if os.environ.get("AUDITKIT_TRACEBACK") or isinstance(error, BrokenPipeError):
            raise
        lines = map(printable, str(error).splitlines())
        print("auditkit: " + "\n".join(lines), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 2))

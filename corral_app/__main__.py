"""The `corral` command. It exits 0 when done, 1 when the work failed, 2 when input was refused."""

import atexit
import gc
import logging
import os
import sys

from cyclopts import CycloptsError

from corral.basics.errors import Failure
from corral.basics.tracebacks import redact_tracebacks
from corral.basics.version import check_version
from corral_app.commands import app_for
from corral_app.terminal import ProgressLines, at_end, err, print_causes, print_json, printable


def main() -> None:
    atexit.register(gc.freeze)
    redact_tracebacks()
    logger = logging.getLogger("corral")
    logger.addHandler(ProgressLines())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    sys.exit(_run(sys.argv[1:]))


def _run(arguments: list[str]) -> int:
    """A command returns nothing, or an exit status if it has already reported its failure."""
    try:
        with at_end:
            arguments = check_version(arguments)  # Another version may pass unknown options.
            app = app_for(arguments[0] if arguments else "")
            command, bound, wanted = app.parse_args(
                arguments, exit_on_error=False, print_error=False
            )
            if "registry" in wanted:  # `stage` must not pay for importing it.
                from corral.registry.registry import open_registry

                bound.arguments["registry"] = open_registry()
            return int(command(*bound.args, **bound.kwargs) or 0)
    except BrokenPipeError:  # As in `corral list | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except CycloptsError as error:
        failure = Failure(kind="refused", message=str(error), remedy="Run it with --help.")
    except KeyboardInterrupt:
        failure = Failure(kind="transient", message="Interrupted.")
    except Exception as error:
        print_causes(error)
        failure = Failure.of(error)
    err.print(printable(str(failure)), style="red", soft_wrap=True)
    if "--json" in arguments:
        print_json({"error": failure})
    return failure.exit_status


if __name__ == "__main__":
    main()

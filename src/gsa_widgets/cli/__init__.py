"""``gsa-report``: a report from files, with no notebook."""

import sys
import warnings
from collections.abc import Sequence

from ..errors import GSAError
from .arguments import parse_arguments
from .command import run_command


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status. Invalid input prints one error message."""
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: print("Warning:", text, file=sys.stderr)
            run_command(arguments)
    except (GSAError, OSError, MemoryError) as error:
        message = str(error) or "there is not enough memory. Use fewer rows or columns."
        print(f"gsa-report: error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0

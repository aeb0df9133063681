"""Where the `macloom` command starts."""

import atexit
import gc
import signal
from typing import NoReturn


def main() -> NoReturn:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # while nothing needs tidying, Ctrl-C just ends it
    gc.set_threshold(200_000)  # importing and compiling make many objects, and hardly any cyclic garbage
    atexit.register(gc.freeze)  # or Python would search them all on its way out, for a tenth of a second
    from macloom import cli

    cli.main()


if __name__ == "__main__":
    main()

"""The bundle's one program: the app, or the engine when the app starts it in place of an interpreter."""

import multiprocessing
import sys

if __name__ == "__main__":
    multiprocessing.freeze_support()

    from gradviz.control.interpreter import BOOT_SCRIPT

    if sys.argv[1:2] == [str(BOOT_SCRIPT)]:
        from gradviz.engine.process.main import main as run_engine

        run_engine(int(sys.argv[2]), int(sys.argv[3]))
    else:
        from gradviz.cli.main import main

        sys.exit(main())

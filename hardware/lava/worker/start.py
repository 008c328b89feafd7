"""Starts the worker in any Python that has Lava: python start.py DESCRIPTOR FOLDER."""

import os
import sys
from types import ModuleType


def main() -> None:
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("it is Python {}.{}, and Lava needs 3.10".format(*sys.version_info))
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.realpath(path) != os.path.realpath(here)]
    # Empty packages stand in for those above ours, which this Python may be too old to read.
    for name in ("kgc", "kgc.hardware", "kgc.hardware.lava"):
        sys.modules[name] = ModuleType(name)
    sys.modules["kgc.hardware.lava"].__path__ = [os.path.dirname(here)]

    from kgc.hardware.lava.worker.importing import make_lava_importable

    make_lava_importable()
    from kgc.hardware.lava.worker.serving import serve

    serve(int(sys.argv[1]), sys.argv[2])


if __name__ == "__main__":
    main()

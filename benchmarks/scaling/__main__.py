"""`python -m benchmarks.scaling [CASE...]` exits 1 if a target is missed."""

import sys

from benchmarks.scaling import day, live

CASES = {
    "day": day.measure,
    **{
        it.__name__: it
        for it in (live.wake, live.crowded, live.surge, live.affinity, live.idle_loop)
    },
}

if __name__ == "__main__":
    met = [CASES[name]() for name in sys.argv[1:] or CASES]
    sys.exit(not all(met))

"""The process of one flow run on a worker: Prefect's engine, with less garbage collection.

Most of a short run is imports. Being in `corral_app` gives them its collector's threshold.
"""

import atexit
import gc
import runpy

if __name__ == "__main__":
    atexit.register(gc.freeze)
    runpy.run_module("prefect.engine", run_name="__main__", alter_sys=True)

import subprocess
import sys

IMPORT_THE_SEAMS = """
import sys
import corral.clusters.factory, corral.engines.engine

print(sorted({"aiohttp", "httpx", "huggingface_hub", "jinja2"} & set(sys.modules)))
"""


def test_the_seams_that_the_registry_imports_load_no_slow_package():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_THE_SEAMS], text=True) == "[]\n"

import subprocess
import sys

import pytest

IMPORT_THE_FLOWS = """
import sys
import flows.cleanup, flows.deploy, flows.deploy_submitted, flows.teardown

print(sorted({"botocore", "kubernetes", "numpy", "pandas", "sklearn", "torch"} & set(sys.modules)))
"""


@pytest.mark.slow
def test_a_worker_s_run_begins_a_deploy_or_a_teardown_without_loading_a_slow_package():
    assert subprocess.check_output([sys.executable, "-c", IMPORT_THE_FLOWS], text=True) == "[]\n"

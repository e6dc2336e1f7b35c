"""`transformers serve` without the routes by which any user of the machine could unload its model.

It can listen only on a port. Run this as `python -m corral.engines.transformers.serve MODEL ...`.
"""

import sys
from typing import Any

_ADMINISTRATIVE = ("/load_model", "/reset")


def main() -> None:
    from transformers.cli.serving import server
    from transformers.cli.transformers import main as run_transformers

    build_whole_server = server.build_server

    def build_server(*arguments: Any, **options: Any) -> Any:
        app = build_whole_server(*arguments, **options)
        app.router.routes[:] = [it for it in app.router.routes if it.path not in _ADMINISTRATIVE]
        return app

    server.build_server = build_server
    sys.argv.insert(1, "serve")
    run_transformers()


if __name__ == "__main__":
    main()

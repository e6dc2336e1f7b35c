"""Shell completion."""

from typing import Literal

from corral_app.commands import app_for


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a completion script. For bash: `source <(corral completion bash)`.

    Args:
        shell: Save its script where it looks for them, to spare each new shell the wait.
    """
    print(app_for("").generate_completion(shell=shell))

"""Whether a model belongs on the leaderboard."""

from corral.spec.settings.arena import ArenaPolicy
from corral.spec.status import LIVE, Status


def ineligible_reason(
    policy: ArenaPolicy,
    *,
    status: Status,
    ever_deployed: bool,
    max_output_tokens: int,
    num_battles: int,
) -> str | None:
    if max_output_tokens != policy.standard_output_tokens:
        return f"max_output_tokens!={policy.standard_output_tokens}"
    if not ever_deployed:
        return "never deployed"
    if status not in LIVE and num_battles < policy.min_battles:
        return f"num_battles<{policy.min_battles}"
    return None

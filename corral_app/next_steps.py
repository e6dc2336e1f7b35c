"""What a person at a terminal would do next."""

from corral.registry.record import Record


def next_step(record: Record) -> str:
    name = record.submission_id
    if record.is_judge and record.status in ("deployed", "inactive"):
        return "Corral starts this judge when an evaluation needs it, and stops it when idle."
    if record.cleanup_pending:
        again = "deactivate" if record.status == "inactive" else "teardown"
        return f"Its cleanup is not confirmed. `corral {again} {name}` tries again."
    return {
        "pending": f"`corral logs {name} --follow` shows how far it is.",
        "deployed": f'Talk to it: corral chat {name} "Hello"\nRemove it: corral teardown {name}',
        "inactive": f"Bring it back: corral redeploy {name}",
        "failed": f"Read its log: corral logs {name}",
        "torndown": f"Submit it anew: corral resubmit {name}",
    }[record.status]

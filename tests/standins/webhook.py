def push_event(repo, commit, ref="refs/heads/main", kind="model"):
    """What the Hub posts after a push, in the shape of version 3 of its webhooks."""
    return {
        "event": {"action": "update", "scope": "repo.content"},
        "repo": {
            "type": kind,
            "name": repo,
            "id": "6" * 24,
            "private": False,
            "url": {
                "web": f"https://huggingface.co/{repo}",
                "api": f"https://huggingface.co/api/models/{repo}",
            },
            "headSha": commit,
            "owner": {"id": "7" * 24},
        },
        "webhook": {"id": "8" * 24, "version": 3},
        "updatedRefs": [{"ref": ref, "oldSha": "0" * 40, "newSha": commit}],
    }

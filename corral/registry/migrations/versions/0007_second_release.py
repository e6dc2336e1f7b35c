"""From the first release to the second: identities, servers, routes, teams and evidence."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy import Column, DateTime, ForeignKey, Integer, Text

revision = "0007"
down_revision = "0002"


def upgrade() -> None:
    _refer_by_digest()
    _gather_clusters()
    _add_servers()
    _add_routes()
    _add_tokens()
    _add_evidence()


def _refer_by_digest() -> None:
    uris = op.get_bind().execute(sa.text("SELECT weights, submission_id FROM weight_references"))
    held = {(uri.split("/")[-2], submission_id) for uri, submission_id in uris}
    op.drop_table("weight_references")
    references = op.create_table(
        "weight_references",
        Column("digest", Text, primary_key=True),
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
    )
    op.bulk_insert(references, [{"digest": each, "submission_id": user} for each, user in held])


def _gather_clusters() -> None:
    """What was in force stays so. The next flow to run finds out which of them are saved."""
    read = op.get_bind().execute
    used = "SELECT settings, created_at FROM attempts ORDER BY created_at"
    rows = read(sa.text(used).columns(settings=sa.JSON))
    newest = {it["settings"]["name"]: (it, at) for it, at in rows if not it.get("is_reused")}
    adopted = sa.text("SELECT cluster, policy, seen_at FROM cluster_policies")
    for name, policy, seen_at in read(adopted.columns(policy=sa.JSON)):
        if name in newest and seen_at >= newest[name][1]:
            newest[name][0]["settings"]["policy"] = policy
    op.drop_table("cluster_policies")
    clusters = op.create_table(
        "clusters",
        Column("name", Text, primary_key=True),
        Column("settings", sa.JSON, nullable=False),
        Column("is_saved", sa.Boolean, nullable=False),
    )
    for name, (snapshot, _) in newest.items():
        read(clusters.insert().values(name=name, settings=snapshot, is_saved=False))


def _add_servers() -> None:
    """Each attempt that may have a service gets one, under the labels that it has."""
    op.add_column("attempts", Column("server_id", Text))
    op.create_index("ix_attempts_server_id", "attempts", ["server_id"])
    servers = op.create_table(
        "servers",
        Column("id", Text, primary_key=True),
        Column("first_attempt", Text, ForeignKey("attempts.token"), nullable=False),
        Column("plan", sa.JSON, nullable=False),
        Column("replicas", Integer, nullable=False),
        Column("is_dedicated", sa.Boolean, nullable=False),
        Column("health", sa.JSON),
    )
    op.create_table(
        "resizes",
        Column("id", Integer, primary_key=True),
        Column("server_id", Text, ForeignKey("servers.id"), nullable=False),
        Column("at", DateTime, nullable=False),
        Column("gpus_before", Integer, nullable=False),
    )
    run = op.get_bind().execute
    held = (
        "SELECT token, plan, settings FROM attempts WHERE plan IS NOT NULL AND released_at IS NULL"
    )
    for token, plan, snapshot in run(sa.text(held).columns(plan=sa.JSON, settings=sa.JSON)).all():
        settings = snapshot["settings"]
        replicas = settings["kserve"]["replicas"] if settings["kind"] == "kserve" else 1
        row = {"id": f"server-{token[:10]}", "first_attempt": token}
        run(servers.insert().values(**row, plan=plan, replicas=replicas, is_dedicated=False))
        run(sa.text("UPDATE attempts SET server_id = :id WHERE token = :first_attempt"), row)


def _add_routes() -> None:
    op.create_table(
        "routes",
        Column("name", Text, primary_key=True),
        Column("stable", Text, ForeignKey("submissions.id")),
        Column("previous", Text, ForeignKey("submissions.id")),
        Column("previous_until", DateTime),
        Column("canary", Text, ForeignKey("submissions.id")),
        Column("canary_share", sa.Float, nullable=False),
        Column("canary_step", Text),
        Column("traffic", sa.JSON),
    )
    op.create_table(
        "route_changes",
        Column("id", Integer, primary_key=True),
        Column("route", Text, nullable=False, index=True),
        Column("change", sa.JSON, nullable=False),
    )
    op.create_table(
        "route_candidates",
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
        Column("route", Text, nullable=False),
    )


def _add_tokens() -> None:
    op.create_table(
        "tokens",
        Column("digest", Text, primary_key=True),
        Column("name", Text, nullable=False),
        Column("role", Text, nullable=False),
        Column("created_at", DateTime, nullable=False),
        Column("created_by", Text, nullable=False),
        Column("revoked_at", DateTime),
        Column("revoked_by", Text),
    )
    op.add_column("installation", Column("restore", Text))
    op.create_index("ix_submissions_created_at", "submissions", ["created_at"])
    for table, name in (
        ("submissions", "is_pinned"),
        ("submissions", "is_judge"),
        ("attempts", "is_by_developer"),
        ("attempts", "has_hub_token"),
    ):
        op.add_column(table, Column(name, sa.Boolean, nullable=False, server_default=sa.false()))


def _add_evidence() -> None:

    op.create_table(
        "judged_replies",
        Column("submission_id", Text, ForeignKey("submissions.id"), primary_key=True),
        Column("position", Integer, primary_key=True),
        Column("sample", sa.JSON, nullable=False),
    )
    op.create_table(
        "judge_checks",
        Column("key", Text, primary_key=True),
        Column("flags", sa.JSON, nullable=False),
        Column("checked_at", DateTime, nullable=False),
    )
    op.add_column("battles", Column("voter", Text))
    named = sa.text("voter IS NOT NULL")
    op.create_index(
        "ix_battles_voter", "battles", ["voter"], sqlite_where=named, postgresql_where=named
    )
    op.create_table(
        "battle_texts",
        Column("id", Text, primary_key=True),
        Column("model_a", Text, nullable=False),
        Column("model_b", Text, nullable=False),
        Column("held_at", DateTime, nullable=False, index=True),
        Column("conversation", sa.JSON, nullable=False),
        Column("reply_a", Text, nullable=False),
        Column("reply_b", Text, nullable=False),
    )

"""The oldest format that was released. A new registry is made from the schema, at the newest."""

revision = "0002"
down_revision = None

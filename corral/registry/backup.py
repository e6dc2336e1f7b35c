"""The registry as one file, and back.

A backup is itself a SQLite registry, whichever database it came from. So the registry's own
migrations open an old one, and it can be restored into either kind.
"""

import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa

from corral.basics.errors import ConflictError, CorralError, RefusedError
from corral.basics.home import home
from corral.basics.output_files import replacing
from corral.basics.remedies import Command, Remedy
from corral.basics.values import Value
from corral.registry.database import Database
from corral.registry.schema import (
    gateways,
    id_series,
    installation,
    leases,
    metadata,
    now,
    submissions,
    tokens,
)
from corral.spec.status import FINAL

VERSION = 1
_BATCH_ROWS = 1000
_RIGHT_FILE = Remedy("Name a file that ", Command("backup"), " wrote.")


class BackupContents(Value):
    installation: str
    submissions: int


class Restored(BackupContents):
    replaced_registry: str | None
    """A backup of what the restore overwrote, if that had any submission."""


def write_backup(database: Database, path: Path) -> BackupContents:
    """Copy the registry to a file as it is at one moment, while others go on writing."""
    if database.is_kept_in(path):
        raise RefusedError(f"{path} is the registry itself.", "Name another file.")
    with replacing(path) as draft, _opened(draft) as copy:
        with database.snapshot() as source, copy.writing() as target:
            _copy(source, target)
            contents = _contents(target)
        with copy.reading() as connection:
            connection.exec_driver_sql(f"PRAGMA user_version={VERSION}")
        copy.engine.dispose()
        with closing(sqlite3.connect(draft)) as file:
            file.execute("PRAGMA journal_mode=DELETE")  # One file, which a reader need not write.
        draft.chmod(0o600)
    return contents


def restore_backup(database: Database, path: Path) -> Restored:
    """Replace the registry in one transaction. Runs lose their leases, and so write no more."""
    require_backup(path)
    with (
        tempfile.TemporaryDirectory() as folder,  # Opening it migrates it, so a copy is opened.
        _opened(shutil.copyfile(path, Path(folder, "backup.db"))) as backup,
        backup.reading() as source,
    ):
        restored = _contents(source)
        database.accept_loss()
        replaced = _keep_present(database, restored.installation)
        with database.writing() as target:
            # Neither may a revoked token come back, nor an id be given twice.
            kept_tokens = target.execute(tokens.select()).mappings().all()
            versions = target.execute(id_series.select()).all()
            _copy(source, target)
            for token in kept_tokens:
                _keep_token(target, token)
            for name, last in versions:
                this = id_series.delete().filter_by(name=name).returning(id_series.c.last_version)
                highest = max(last, target.scalar(this) or 0)
                target.execute(id_series.insert().values((name, highest)))
            target.execute(installation.update().values(restore="unseen"))
    return Restored(**dict(restored), replaced_registry=replaced and str(replaced))


def require_backup(path: Path) -> None:
    if not path.is_file():
        raise RefusedError(f"There is no file {path}.", _RIGHT_FILE)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as file:
            [[version]] = file.execute("PRAGMA user_version")
            [[integrity]] = file.execute("PRAGMA integrity_check(1)")
    except sqlite3.Error as error:
        version, integrity = 0, str(error)
    if version > VERSION:
        raise RefusedError("A newer Corral wrote this backup.", "Upgrade Corral.")
    if not version or integrity != "ok":
        raise RefusedError("The file is not a whole backup of Corral's.", _RIGHT_FILE)


def is_freshly_restored(database: Database) -> bool:
    with database.reading() as connection:
        return connection.scalar(sa.select(installation.c.restore)) is not None


def note_shown(database: Database) -> None:
    """`reconcile` has listed what it would delete."""
    database.write(installation.update().filter_by(restore="unseen").values(restore="shown"))


def confirm_restore(database: Database) -> None:
    """Let `reconcile` delete again, but only once it has shown what it would."""
    database.write(installation.update().filter_by(restore="shown").values(restore=None))


def _copy(source: sa.Connection, target: sa.Connection) -> None:
    for table in reversed(metadata.sorted_tables):
        if table is not installation:
            target.execute(table.delete())
    # Its row is what writers queue on, so it is changed in place.
    target.execute(
        installation.update(), dict(source.execute(installation.select()).one()._mapping)
    )
    uncopied = installation, leases, gateways
    for table in (each for each in metadata.sorted_tables if each not in uncopied):
        rows = source.execute(table.select().execution_options(yield_per=_BATCH_ROWS))
        for batch in rows.mappings().partitions():
            target.execute(table.insert(), list(map(dict, batch)))
        counter = table.autoincrement_column
        if counter is not None and target.dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))


def _keep_token(target: sa.Connection, token: sa.RowMapping) -> None:
    target.execute(tokens.delete().filter_by(digest=token["digest"]))
    if not token["revoked_at"]:
        namesake = tokens.update().filter_by(name=token["name"], revoked_at=None)
        target.execute(namesake.values(revoked_at=now(), revoked_by="restore"))
    target.execute(tokens.insert(), dict(token))


def _contents(connection: sa.Connection) -> BackupContents:
    return BackupContents(
        installation=connection.scalar(sa.select(installation.c.id)),
        submissions=connection.scalar(sa.select(sa.func.count()).select_from(submissions)),
    )


def _keep_present(database: Database, restored_installation: str) -> Path | None:
    holding = submissions.c.status.not_in(FINAL) | submissions.c.cleanup_pending
    with database.reading() as connection:
        present = _contents(connection)
        holder = connection.scalar(submissions.select().where(holding))
    if holder and present.installation != restored_installation:
        raise ConflictError(
            f"The backup is of {restored_installation}. This registry is {present.installation}, "
            f"and nothing could free its models afterwards, such as {holder}.",
            "Tear those down first, or restore into a new CORRAL_HOME or database.",
        )
    if not present.submissions:
        return None
    path = home() / "backups" / f"before-restore-{now():%Y%m%d-%H%M%S-%f}.db"
    write_backup(database, path)
    return path


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    database = Database(sa.URL.create("sqlite", database=str(path)).render_as_string())
    try:
        engine = database.engine
    except CorralError as error:
        raise RefusedError(
            error.message.replace("The registry", "The backup"), error.remedy
        ) from error
    try:
        yield database
    finally:
        engine.dispose()

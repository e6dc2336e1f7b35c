"""The connection to the registry's database, and its migration."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, InterfaceError, OperationalError

from corral.basics.errors import PermanentError, RefusedError, TransientError, how_to_install
from corral.basics.home import home, make_home
from corral.registry.schema import installation, metadata
from corral.registry.sqlite_file import SqliteFile, forget_if_lost

_MIGRATIONS = Path(__file__).with_name("migrations")
_REVISIONS = sorted(path.name[:4] for path in _MIGRATIONS.glob("versions/[0-9]*.py"))
_MIGRATION_LOCK = 0x636F7272616C  # Any number that other users of a PostgreSQL will not pick.
_TIMEOUT_SECONDS = 60

Fence = Callable[[sa.Connection], None]
_fences: ContextVar[tuple[Fence, ...]] = ContextVar("fences", default=())


@contextmanager
def fenced_by(fence: Fence) -> Iterator[None]:
    """Meanwhile `fence` runs inside each of this work's writes, and refuses one by raising."""
    reset = _fences.set((*_fences.get(), fence))
    try:
        yield
    finally:
        _fences.reset(reset)


def database_url() -> str:
    return os.environ.get("CORRAL_DATABASE_URL") or f"sqlite:///{home() / 'registry.db'}"


class Database:
    """Opened at its first use, so that a command which is refused leaves nothing behind."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._file: SqliteFile | None = None

    @cached_property
    def engine(self) -> sa.Engine:
        engine = _create_engine(self._url)
        with suppress(OSError):  # With the registry elsewhere, there may be no need of one.
            make_home()
        if self._path:
            self._file = SqliteFile(self._path)
        with self._connecting(engine) as connection:
            is_current = _revision(connection) == _REVISIONS[-1]
        if not is_current:
            with self._connecting(engine) as connection:
                _migrate(connection, self._file)
        return engine

    def reading(self) -> AbstractContextManager[sa.Connection]:
        return self._connecting(self.engine)

    @contextmanager
    def writing(self, *, fenced: bool = True) -> Iterator[sa.Connection]:
        """A transaction that no other overlaps, so that what it has read stays true.

        Writes are few and short. Queueing them on one row is the simplest thing that is
        correct on both SQLite and PostgreSQL.
        """
        with self.reading() as connection, connection.begin():
            connection.execute(installation.update().values(id=installation.c.id))
            for fence in _fences.get() if fenced else ():
                fence(connection)
            yield connection

    def rows(self, query: sa.Executable) -> Sequence[sa.Row[Any]]:
        with self.reading() as connection:
            return connection.execute(query).all()

    def scalars(self, query: sa.Executable) -> list[Any]:
        """The first column of each row."""
        return [row[0] for row in self.rows(query)]

    def write(self, statement: sa.Executable) -> None:
        """Make a transaction of one statement."""
        with self.writing() as connection:
            connection.execute(statement)

    @contextmanager
    def snapshot(self) -> Iterator[sa.Connection]:
        """All that is read through it is of one moment. It holds up no writer."""
        with self.reading() as connection:
            if self._file:
                connection.exec_driver_sql("BEGIN")  # The driver begins none for reading.
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection

    @property
    def exists(self) -> bool:
        """False for a SQLite file that its first use would create."""
        return self._path is None or self._path.exists()

    def is_kept_in(self, path: Path) -> bool:
        return self._path is not None and path.resolve() == self._path.resolve()

    def accept_loss(self) -> None:
        """Before a restore: a SQLite file that has gone missing may be made anew."""
        if self._path:
            forget_if_lost(self._path)

    @cached_property
    def _path(self) -> Path | None:
        url = _create_engine(self._url).url
        return Path(str(url.database)) if url.get_backend_name() == "sqlite" else None

    def make_room(self, *, for_freeing: bool = False) -> None:
        if self._file:
            self._file.make_room(for_freeing=for_freeing)

    @contextmanager
    def _connecting(self, engine: sa.Engine) -> Iterator[sa.Connection]:
        self.make_room()
        try:
            with engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            transient = isinstance(error, OperationalError | InterfaceError)
            cause = str(error.orig).strip().partition("\n")[0]
            raise (TransientError if transient else PermanentError)(
                f"The registry at {engine.url} cannot be used: {cause}.",
                "Check CORRAL_DATABASE_URL, and that the database is up and has disk space.",
            ) from error


def _revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if revision and revision not in _REVISIONS:
        raise PermanentError(
            f"The registry at {connection.engine.url} has format {revision}, from a newer Corral. "
            f"This one reads formats up to {_REVISIONS[-1]}, and has changed nothing.",
            "Upgrade Corral.",
        )
    return revision


def _migrate(connection: sa.Connection, file: SqliteFile | None) -> None:
    from alembic import command
    from alembic.config import Config

    with file.lock if file else nullcontext():
        if file:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # The driver would commit each CREATE.
        else:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
        if _revision(connection):
            command.upgrade(config, "head")
        else:
            metadata.create_all(connection, checkfirst=False)
            connection.execute(installation.insert().values(id=f"corral-{secrets.token_hex(5)}"))
            command.stamp(config, "head")
        connection.commit()


def _create_engine(text: str) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (ArgumentError, ValueError):
        url = None
    if url and url.get_backend_name() == "sqlite" and url.database:
        return sa.create_engine(url, connect_args={"timeout": _TIMEOUT_SECONDS}, max_overflow=-1)
    if not url or url.get_backend_name() not in ("postgres", "postgresql"):
        raise RefusedError(
            "CORRAL_DATABASE_URL names neither a SQLite file nor a PostgreSQL database.",
            "Write it as sqlite:////path/registry.db or postgresql://user:password@host/name.",
        )
    try:
        return sa.create_engine(
            url.set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10},
            pool_pre_ping=True,
        )
    except ImportError as error:
        raise PermanentError(
            "PostgreSQL needs the `postgres` extra.", how_to_install("postgres")
        ) from error

"""Served answers and their grades, in SQLite or PostgreSQL. docs/own-data.md has the format."""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy.schema import CreateIndex, CreateTable

from credence.data.store_location import FILE_NAME, is_database_url, shown_location
from credence.engines.base import Json
from credence.errors import CredenceError, RequestError

FORMAT_VERSION = 1
_WAIT_SECONDS = 5
_MOST_QUEUED_CHARACTERS = 2**23
_ROWS_A_DELETION = 1000  # so that no writer waits long behind one

_BAD_URL = "A store's URL must be like postgresql://user:password@host/database, with %40 for a password's @."

_schema = sql.MetaData()
_FORMAT = sql.Table("credence_format", _schema, sql.Column("version", sql.Integer, primary_key=True))
ANSWERS = sql.Table(
    "credence_answers",
    _schema,
    sql.Column("id", sql.Text, primary_key=True),  # random, so that its order is a random draw
    sql.Column("choice", sql.Integer, primary_key=True),
    sql.Column("owner", sql.Text, nullable=False),
    sql.Column("created", sql.Double, nullable=False, index=True),
    sql.Column("model", sql.Text, nullable=False),
    sql.Column("adapter", sql.Text),
    sql.Column("score", sql.Double),
    sql.Column("calibrated", sql.Boolean, nullable=False),
    sql.Column("is_plain", sql.Boolean, nullable=False),  # not long, and not steered by a vote or a score
    sql.Column("is_right", sql.Boolean),
    sql.Column("is_random", sql.Boolean, nullable=False, default=False),
    sql.Column("graded", sql.Double, index=True),
    sql.Column("content", sql.Text, nullable=False),  # JSON: request, generation, confidence and weights
)
_c = ANSWERS.c


class StoreDown(CredenceError):
    """The database cannot be reached or written now."""

    status = 503


class FeedbackStore:
    """Its methods block, and may be called from several threads. A change is durable when one returns."""

    def __init__(self, location: str, create: bool = False) -> None:
        self.name = shown_location(location)
        self._may_create, self._is_checked = create, False
        self._engine = _postgres(location) if is_database_url(location) else _sqlite(Path(location), create)

    def close(self) -> None:
        self._engine.dispose()

    def check(self) -> None:
        """Create the tables where that is allowed, and refuse a format of a later release."""
        with self._raw_transaction() as database:
            if self._may_create:
                database.execute(CreateTable(_FORMAT, if_not_exists=True))
            version = database.scalar(sql.select(sql.func.max(_FORMAT.c.version)))
            if version is None and self._may_create:
                database.execute(CreateTable(ANSWERS, if_not_exists=True))
                for index in ANSWERS.indexes:
                    database.execute(CreateIndex(index, if_not_exists=True))
                database.execute(_FORMAT.insert().values(version=FORMAT_VERSION))
            elif version != FORMAT_VERSION:
                raise CredenceError(
                    f"The store {self.name} has format {version}. Upgrade Credence to open it."
                )
        self._is_checked = True

    def add(self, rows: Sequence[Json]) -> None:
        """Rows that are there already are left alone, so a write whose outcome is unknown can be repeated."""
        with self._transaction() as database:
            known = database.execute(sql.select(_c.id, _c.choice).where(_c.id.in_({r["id"] for r in rows})))
            there = set(map(tuple, known))
            if new := [row for row in rows if (row["id"], row["choice"]) not in there]:
                database.execute(ANSWERS.insert(), new)

    def grade(self, identity: str, choice: int, owner: str, right: bool, is_random: bool) -> bool:
        """Whether the owner has such an answer. No volunteered grade replaces a random one."""
        own = sql.and_(_c.id == identity, _c.choice == choice, _c.owner == owner)
        change = ANSWERS.update().where(own, sql.true() if is_random else ~_c.is_random)
        if self._change(change.values(is_right=right, is_random=is_random, graded=time.time())):
            return True
        if self._rows(sql.select(_c.id).where(own, _c.is_random)):
            raise RequestError(
                'This answer was graded in a random draw. To correct that grade, send "random": true.',
                code="graded_at_random",
                status=409,
            )
        return False

    def delete(self, identities: Collection[str], owner: str) -> bool:
        return self._change(ANSWERS.delete().where(_c.id.in_(identities), _c.owner == owner)) > 0

    def expire(self, before: float) -> None:
        old = sql.select(_c.id).where(_c.created < before).limit(_ROWS_A_DELETION)
        while self._change(ANSWERS.delete().where(_c.id.in_(old))):
            pass

    def queue(self, owner: str, count: int) -> list[Json]:
        """A random draw of the owner's answers, whatever grades were volunteered for them."""
        waiting = sql.and_(_c.owner == owner, _c.is_plain, ~_c.is_random)
        sizes = sql.select(sql.func.length(_c.content).label("size")).where(waiting)
        totals = accumulate(row["size"] for row in self._rows(sizes.order_by(_c.id, _c.choice).limit(count)))
        count = max(sum(total <= _MOST_QUEUED_CHARACTERS for total in totals), 1)
        return self._rows(sql.select(ANSWERS).where(waiting).order_by(_c.id, _c.choice).limit(count))

    def latest_grades(self, adapter: str, is_random: bool, count: int) -> list[Json]:
        graded = sql.select(_c.score, _c.is_right).where(_c.graded.is_not(None), _c.calibrated)
        own = graded.where(_c.adapter == adapter, _c.is_random == is_random)
        return self._rows(own.order_by(_c.graded.desc()).limit(count))

    def outline(self, after: float) -> list[Json]:
        """What there is of plain answers, without their content, in the order of a random draw."""
        columns = _c.id, _c.choice, _c.model, _c.created, _c.is_right, _c.is_random
        return self._rows(
            sql.select(*columns).where(_c.is_plain, _c.created > after).order_by(_c.id, _c.choice)
        )

    def contents(self, identities: Collection[str]) -> list[Json]:
        return self._rows(sql.select(_c.id, _c.choice, _c.content).where(_c.id.in_(identities)))

    def _rows(self, query: sql.Select[Any]) -> list[Json]:
        with self._transaction() as database:
            return [dict(row) for row in database.execute(query).mappings()]

    def _change(self, statement: sql.Update | sql.Delete) -> int:
        with self._transaction() as database:
            return database.execute(statement).rowcount

    @contextmanager
    def _transaction(self) -> Iterator[sql.Connection]:
        if not self._is_checked:
            self.check()
        with self._raw_transaction() as database:
            yield database

    @contextmanager
    def _raw_transaction(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.begin() as database:
                yield database
        except sql.exc.SQLAlchemyError as error:
            # A driver's further lines can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise StoreDown(f"Cannot use the store {self.name}: {cause}") from None


def _postgres(url: str) -> sql.Engine:
    try:
        address = sql.make_url(url).set(drivername="postgresql+psycopg")
    except (sql.exc.ArgumentError, ValueError):
        raise CredenceError(_BAD_URL) from None
    if "@" in f"{address.host} {address.database}":  # the rest of a password, which errors would then quote
        raise CredenceError(_BAD_URL)
    waits = {"connect_timeout": _WAIT_SECONDS, "tcp_user_timeout": 2000 * _WAIT_SECONDS}
    return sql.create_engine(address, connect_args=waits, pool_pre_ping=True, hide_parameters=True)


def _sqlite(folder: Path, create: bool) -> sql.Engine:
    if ":/" in str(folder):
        raise CredenceError(_BAD_URL)
    path = folder / FILE_NAME
    try:
        if create and not path.exists():  # it holds prompts and answers, and its journals get the same mode
            folder.mkdir(0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT, 0o600))
    except OSError as error:
        raise CredenceError(f"Cannot create the store {path}: {error.strerror}.") from None
    address = sql.URL.create("sqlite", database=str(path))
    engine = sql.create_engine(address, connect_args={"timeout": _WAIT_SECONDS}, hide_parameters=True)

    @sql.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
        )

    return engine

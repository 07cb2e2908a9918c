"""The table that results go to. One that exists is kept, with its types, indexes, grants and views."""

from dataclasses import dataclass, replace

import polars as pl

from alsoliked.addresses import Address
from alsoliked.errors import AlsoLikedError
from alsoliked.io.databases.connection import Connection, StoredColumn, TableName
from alsoliked.io.databases.table_comments import mark
from alsoliked.io.sinks.emptiness import not_emptied
from alsoliked.io.sinks.sql_columns import ID_COLUMNS, ROW_ID, column_kinds, fits, natural_key
from alsoliked.io.table import listed, shown
from alsoliked.progress import log

_START_AFRESH = "give --output-table another name, or drop the table"


@dataclass(frozen=True)
class OutputTable:
    """A table that alsoliked made, or is about to make."""

    database: Connection
    name: TableName
    place: str
    """What messages call it."""
    columns: dict[str, StoredColumn]
    """The table's columns by name. Empty if the table does not exist yet."""

    @classmethod
    def find(cls, database: Connection, address: Address) -> "OutputTable":
        """The table that `address` names. It is an error if it exists and alsoliked did not make it."""
        asked = database.table_name(str(address.table))
        comments = database.tables(asked.schema)
        fold = str.lower if database.ignores_case() else str
        stored = next((name for name in comments if fold(name) == fold(asked.name)), None)
        place = f"the table {shown(address.table)} of {address.name}"
        if stored is None:
            if asked.schema is None and "." in asked.name:
                raise AlsoLikedError(
                    f"{address.name} has no schema {shown(asked.name.partition('.')[0])}; create it first, "
                    "or give --output-table a name without a dot"
                )
            return cls(database, asked, place, {})
        if not any(mark(name) in comments[stored] for name in (stored, fold(stored), asked.name)):
            raise AlsoLikedError(
                f"{address.name} has a table {shown(address.table)} that alsoliked did not make, and its "
                "rows would be lost; give --output-table another name"
            )
        name = asked._replace(name=stored)
        return cls(database, name, place, database.columns(name))

    @property
    def exists(self) -> bool:
        return bool(self.columns)

    @property
    def quoted(self) -> str:
        """Its name as SQL."""
        return self.database.quoted_table(self.name)

    def created(self, results: pl.LazyFrame) -> "OutputTable":
        """Make the table, with columns and a primary key that suit `results`."""
        database, kinds = self.database, column_kinds(results)
        if not (key := natural_key(results, kinds)):
            key, kinds = [ROW_ID], kinds | {ROW_ID: "counter"}
        columns = [
            database.definition(name, kind) + " NOT NULL" * (name in key) for name, kind in kinds.items()
        ]
        definition = ", ".join([*columns, f"PRIMARY KEY ({database.quoted_list(key)})"])
        # A database that ignores case may store the name in lower case.
        name = self.name.name.lower() if database.ignores_case() else self.name.name
        database.create(self.name, definition, mark(name))
        if (dotted := f"{self.name.schema}.{self.name.name}") in database.tables(None):
            log.warning(
                f"The results now go to the schema, and not to the table that is called {shown(dotted)}."
            )
        return replace(self, columns=database.columns(self.name))

    def check(self, results: pl.LazyFrame, allow_empty: bool) -> None:
        """Refuse results that must not replace the rows of this existing table."""
        if not (allow_empty or _count(results)) and self._has_rows():
            raise not_emptied(self.place)
        names = results.collect_schema().names()
        new = [name for name in names if name not in self.columns]
        unfilled = [name for name in self.columns if name not in (*names, ROW_ID)]
        if new and unfilled:
            raise AlsoLikedError(
                f"{self.place} holds another kind of result: it has {listed(unfilled)} and lacks "
                f"{listed(new)}; add the columns that it lacks, {_START_AFRESH}"
            )
        for name in ID_COLUMNS:
            if name in names and name in self.columns:
                self._check_ids(results, name)

    def add_missing_key(self, results: pl.LazyFrame) -> None:
        """Give a primary key to a table that has none, and make its text ids indexable."""
        database = self.database
        if not database.alters_keys or any(column.is_key for column in self.columns.values()):
            return
        kinds = {name: kind for name, kind in column_kinds(results).items() if name in self.columns}
        unindexable = [name for name in kinds if kinds[name] == "id" and self.columns[name].kind == "text"]
        changes = [str(database.retyping(name, "id")) for name in unindexable]
        if not (key := natural_key(results, kinds)):
            key = [ROW_ID]
            changes += [f"ADD {database.definition(ROW_ID, 'counter')}"] * (ROW_ID not in self.columns)
        changes.append(f"ADD PRIMARY KEY ({database.quoted_list(key)})")
        statement = f"ALTER TABLE {self.quoted} {', '.join(changes)}"
        try:
            database.rows(statement)
        except database.driver.Error:  # we may be allowed to fill the table, and not to alter it
            database.driver.rollback()
            log.warning(f"Could not give a primary key to {self.place}. Its owner can run: {statement}")

    def add_missing_columns(self, results: pl.LazyFrame) -> None:
        """Add the columns that `results` have and the table lacks, such as `because`."""
        if results.collect_schema().keys() <= self.columns.keys():
            return
        for name, kind in column_kinds(results).items():
            if name not in self.columns:
                self.database.rows(f"ALTER TABLE {self.quoted} ADD {self.database.definition(name, kind)}")
                log.info(f"Added the column {shown(name)} to {self.place}.")

    def _check_ids(self, results: pl.LazyFrame, name: str) -> None:
        """Refuse an id that the column `name` cannot hold.

        The column is not widened unasked, since that would break the queries that join it to integers.
        """
        column = self.columns[name]
        if column.is_key and _count(results.filter(pl.col(name).is_null())):
            raise AlsoLikedError(
                f"{self.place} needs a {name} in each row, and this result has none; {_START_AFRESH}"
            )
        fitting = fits(name, column, self.database)
        if fitting is None or results.collect_schema()[name] == pl.Int64:
            return
        if len(misfit := results.filter(~fitting).select(name).head(1).collect()):
            holds = "integers" if column.kind == "integer" else f"up to {column.length} characters"
            kind = column_kinds(results)[name]
            # MySQL allows no TEXT in a key, so ids of any length need a new table.
            change = self.database.retyping(name, kind) if kind == "id" or not column.is_key else None
            advice = f"run ALTER TABLE {self.quoted} {change}" if change else _START_AFRESH
            raise AlsoLikedError(
                f"nothing was written, since the column {shown(name)} in {self.place} holds {holds}, "
                f"and so not the id {shown(misfit.item())}; to store such ids too, {advice}"
            )

    def _has_rows(self) -> bool:
        return bool(self.database.rows(f"SELECT 1 FROM {self.quoted} LIMIT 1"))


def _count(results: pl.LazyFrame) -> int:
    return int(results.select(pl.len()).collect(engine="streaming").item())

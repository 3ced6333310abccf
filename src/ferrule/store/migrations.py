"""The database's history. A released step never changes: append another."""

from ferrule.core.errors import SetupError
from ferrule.store.database import Database

_TERMS = {
    "sqlite": {"serial": "INTEGER PRIMARY KEY", "bytes": "BLOB"},
    "postgres": {"serial": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bytes": "BYTEA"},
}

# A statement is for every database, or a table of variants by dialect.
STEPS: list[list[str | dict[str, str]]] = [
    [
        """CREATE TABLE accounts (
            id {serial},
            name TEXT NOT NULL,
            folded_name TEXT NOT NULL UNIQUE,
            created DOUBLE PRECISION NOT NULL,
            admin BOOLEAN NOT NULL,
            unmetered BOOLEAN NOT NULL,
            suspended BOOLEAN NOT NULL DEFAULT FALSE,
            plan TEXT,
            requests_per_minute BIGINT,
            concurrent BIGINT,
            renewals BIGINT NOT NULL DEFAULT 0,
            renews_at DOUBLE PRECISION NOT NULL DEFAULT 0,
            rate_clock DOUBLE PRECISION NOT NULL DEFAULT 0,
            in_flight BIGINT NOT NULL DEFAULT 0,
            tokens_credit BIGINT NOT NULL DEFAULT 0,
            tokens_allowance BIGINT NOT NULL DEFAULT 0,
            tokens_held_credit BIGINT NOT NULL DEFAULT 0,
            tokens_held_allowance BIGINT NOT NULL DEFAULT 0,
            calls_credit BIGINT NOT NULL DEFAULT 0,
            calls_allowance BIGINT NOT NULL DEFAULT 0,
            calls_held_credit BIGINT NOT NULL DEFAULT 0,
            calls_held_allowance BIGINT NOT NULL DEFAULT 0,
            CHECK (tokens_held_credit BETWEEN 0 AND tokens_credit),
            CHECK (tokens_held_allowance BETWEEN 0 AND tokens_allowance),
            CHECK (calls_held_credit BETWEEN 0 AND calls_credit),
            CHECK (calls_held_allowance BETWEEN 0 AND calls_allowance)
        )""",
        """CREATE TABLE keys (
            id TEXT PRIMARY KEY,
            hash TEXT NOT NULL UNIQUE,
            account BIGINT NOT NULL,
            created DOUBLE PRECISION NOT NULL,
            revoked DOUBLE PRECISION,
            label TEXT NOT NULL,
            models TEXT
        )""",
        """CREATE TABLE holds (
            request TEXT PRIMARY KEY,
            account BIGINT NOT NULL,
            key TEXT NOT NULL,
            model TEXT NOT NULL,
            unit TEXT NOT NULL,
            price TEXT NOT NULL,
            amount BIGINT NOT NULL,
            credit BIGINT NOT NULL,
            allowance BIGINT NOT NULL,
            renewals BIGINT NOT NULL,
            expires DOUBLE PRECISION NOT NULL,
            cost BIGINT NOT NULL DEFAULT 0,
            input_tokens BIGINT NOT NULL DEFAULT 0,
            cached_tokens BIGINT NOT NULL DEFAULT 0,
            output_tokens BIGINT NOT NULL DEFAULT 0,
            reasoning_tokens BIGINT NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE ledger (
            id {serial},
            at DOUBLE PRECISION NOT NULL,
            account BIGINT NOT NULL,
            kind TEXT NOT NULL,
            unit TEXT NOT NULL,
            credit BIGINT NOT NULL,
            allowance BIGINT NOT NULL,
            reference TEXT,
            request TEXT,
            key TEXT,
            model TEXT,
            price TEXT,
            status TEXT,
            cost BIGINT,
            input_tokens BIGINT,
            cached_tokens BIGINT,
            output_tokens BIGINT,
            reasoning_tokens BIGINT
        )""",
        "CREATE INDEX ledger_by_account ON ledger (account, id)",
        """CREATE UNIQUE INDEX ledger_by_reference ON ledger (account, reference, unit)
            WHERE reference IS NOT NULL""",
        {
            "sqlite": """CREATE TRIGGER ledger_no_update BEFORE UPDATE ON ledger
                BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END""",
            "postgres": """CREATE FUNCTION ledger_refuse() RETURNS trigger LANGUAGE plpgsql
                AS $$ BEGIN RAISE 'the ledger is append-only'; END $$""",
        },
        {
            "sqlite": """CREATE TRIGGER ledger_no_delete BEFORE DELETE ON ledger
                BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END""",
            "postgres": """CREATE TRIGGER ledger_no_change BEFORE UPDATE OR DELETE OR TRUNCATE
                ON ledger EXECUTE FUNCTION ledger_refuse()""",
        },
    ],
    [
        """CREATE TABLE responses (
            id TEXT PRIMARY KEY,
            account BIGINT NOT NULL,
            previous TEXT,
            expires DOUBLE PRECISION NOT NULL,
            input {bytes} NOT NULL,
            output {bytes} NOT NULL,
            body {bytes}
        )""",
        "CREATE INDEX responses_by_previous ON responses (previous) WHERE previous IS NOT NULL",
        "CREATE INDEX responses_by_account ON responses (account, expires) WHERE body IS NOT NULL",
        "CREATE INDEX responses_by_expiry ON responses (expires) WHERE body IS NOT NULL",
        "CREATE TABLE response_totals (account BIGINT PRIMARY KEY, bytes BIGINT NOT NULL)",
    ],
    ["CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)"],
]


async def migrate(database: Database) -> None:
    """Bring the database to the newest version, wholly or not at all."""
    dialect = database.dialect
    async with database.transaction() as tx:
        if dialect == "postgres":
            await tx.run("SELECT pg_advisory_xact_lock(hashtext('ferrule migrations'))")
        await tx.run("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)")
        [(version,)] = await tx.run("SELECT count(*) FROM migrations")
        if version > len(STEPS):
            raise SetupError(
                f"The database has format {version} and this Ferrule knows up to {len(STEPS)}. "
                "Upgrade Ferrule."
            )
        for number, step in enumerate(STEPS[version:], start=version + 1):
            for statement in step:
                sql = statement if isinstance(statement, str) else statement[dialect]
                await tx.run(sql.format_map(_TERMS[dialect]))
            await tx.run("INSERT INTO migrations VALUES (?)", number)

"""The journal's formats. A new database is made as format 1, and migrated like any other."""

from pathguard.journal.model import Category

APPLICATION = int.from_bytes(b"PGrd")
_TO_FORMAT_1 = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        time REAL NOT NULL,
        kind TEXT NOT NULL,
        source TEXT NOT NULL,
        summary TEXT NOT NULL,
        rule TEXT,
        note TEXT,
        undone INTEGER NOT NULL DEFAULT 0,
        kept INTEGER NOT NULL DEFAULT 1,
        writer INTEGER,
        subject TEXT
    )""",
    "CREATE INDEX entries_by_time ON entries (time)",
    "CREATE INDEX entries_by_kind ON entries (kind, undone)",
    "CREATE INDEX refusals ON entries (id) WHERE kind IN ('refusal', 'set aside')",
    "CREATE INDEX unfinished ON entries (id) WHERE writer IS NOT NULL",
    """CREATE TABLE steps (
        id INTEGER PRIMARY KEY,
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        path BLOB NOT NULL,
        origin BLOB,
        before_mode INTEGER NOT NULL,
        before_digest BLOB,
        after_digest BLOB,
        before_data BLOB,
        after_data BLOB,
        after_mode INTEGER NOT NULL
    )""",
    "CREATE INDEX steps_by_entry ON steps (entry)",
    """CREATE TABLE paths (
        path BLOB NOT NULL,
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
        PRIMARY KEY (path, entry)
    ) WITHOUT ROWID""",
    "CREATE INDEX paths_by_entry ON paths (entry)",
    f"PRAGMA application_id = {APPLICATION}",
)
# Columns are only added, so that no stored contents are rewritten.
_TO_FORMAT_2 = (
    "ALTER TABLE entries ADD ended REAL",
    "ALTER TABLE entries ADD changes TEXT",
    "ALTER TABLE entries ADD destroyed INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE entries ADD denied INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE entries ADD dropped INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE steps ADD before_kept TEXT",
    "ALTER TABLE steps ADD before_size INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE steps ADD category INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE steps ADD clearance INTEGER NOT NULL DEFAULT 0",
    "ALTER TABLE steps ADD began REAL",
    "ALTER TABLE steps ADD ended REAL",
    "ALTER TABLE steps ADD ticket TEXT",
    "CREATE TABLE taken (batch TEXT PRIMARY KEY) WITHOUT ROWID",
    "CREATE INDEX entries_by_end ON entries (ended) WHERE ended IS NOT NULL",
    "CREATE INDEX open_steps ON steps (ticket) WHERE ticket IS NOT NULL",
    """CREATE INDEX in_vault ON steps (entry, before_kept, before_size, category)
        WHERE before_kept IS NOT NULL""",
    f"CREATE INDEX outputs ON steps (after_digest, entry) WHERE category = {Category.OUTPUT}",
    f"""CREATE INDEX ignored_contents ON steps (entry, before_size)
        WHERE category = {Category.IGNORED} AND before_data IS NOT NULL""",
    f"CREATE INDEX git_indexes ON steps (entry) WHERE category = {Category.GIT} AND after_data IS NOT NULL",
    """UPDATE entries SET kept = 0, changes = 'changes not kept: it ran under an earlier pathguard'
        WHERE kind = 'command'""",
)
MIGRATIONS = (_TO_FORMAT_1, _TO_FORMAT_2)
FORMAT = len(MIGRATIONS)

-- Times are Unix seconds, and money is micro-dollars. Words such as a state are not constrained,
-- so that a new one needs no migration.

-- One per branch, or per detached worktree.
CREATE TABLE ledgers (
    id   INTEGER PRIMARY KEY,
    repo TEXT NOT NULL,
    name TEXT NOT NULL,
    UNIQUE (repo, name)
) STRICT;

-- The git columns are null for a loop with no repository.
CREATE TABLE loops (
    id                INTEGER PRIMARY KEY AUTOINCREMENT,
    uuid              TEXT NOT NULL UNIQUE,
    request_id        TEXT UNIQUE,
    kind              TEXT NOT NULL,
    ledger_id         INTEGER REFERENCES ledgers,
    repo              TEXT,
    git_dir           TEXT,
    checkout          TEXT,
    branch            TEXT,
    base              TEXT,
    start             TEXT,
    start_tree        TEXT,
    plan              TEXT NOT NULL, -- JSON, as clients see it
    digest            TEXT,          -- of all that a reusable verdict depends on
    created_at        INTEGER NOT NULL,

    state             TEXT NOT NULL,
    phase             TEXT,
    outcome           TEXT,
    pause             TEXT,
    reason            TEXT,
    waiting_until     INTEGER,
    round             INTEGER NOT NULL DEFAULT 0,
    cost              INTEGER NOT NULL DEFAULT 0,
    estimated         INTEGER NOT NULL DEFAULT 0,
    running_ms        INTEGER NOT NULL DEFAULT 0,
    head              TEXT,
    head_tree         TEXT,
    head_dependencies TEXT,
    check_status      TEXT NOT NULL DEFAULT 'pending',
    applied           INTEGER NOT NULL DEFAULT 0,
    altered           INTEGER NOT NULL DEFAULT 0,
    busy              INTEGER NOT NULL DEFAULT 0, -- it has steps in flight, so a new daemon adopts it
    last_key          INTEGER NOT NULL DEFAULT 0,
    ended_at          INTEGER,
    swept             INTEGER NOT NULL DEFAULT 0  -- its transcripts were deleted
) STRICT;

CREATE UNIQUE INDEX one_fix_loop_per_ledger ON loops (ledger_id) WHERE state != 'done' AND kind = 'fix';
CREATE INDEX loops_by_ledger ON loops (ledger_id, id);
CREATE INDEX loops_by_ledger_and_kind ON loops (ledger_id, kind, id);
CREATE INDEX loops_by_repo ON loops (repo, id);
CREATE INDEX loops_alive ON loops (id) WHERE state != 'done';
CREATE INDEX loops_alive_by_repo ON loops (repo, id) WHERE state != 'done';
CREATE INDEX loops_busy ON loops (id) WHERE busy;
CREATE INDEX loops_unswept ON loops (ended_at) WHERE NOT swept;

-- The settings, resolved when the loop started or was last resumed. Never its environment.
CREATE TABLE specs (
    loop_id INTEGER PRIMARY KEY REFERENCES loops,
    spec    TEXT NOT NULL
) STRICT;

-- The engine's private state, with the steps in flight. Nothing that a user sees comes from here.
CREATE TABLE checkpoints (
    loop_id INTEGER PRIMARY KEY REFERENCES loops,
    version INTEGER NOT NULL,
    state   TEXT NOT NULL
) STRICT;

CREATE TABLE rounds (
    loop_id    INTEGER NOT NULL REFERENCES loops,
    number     INTEGER NOT NULL,
    reviewed   TEXT NOT NULL,
    reviews    INTEGER NOT NULL,
    summary    TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    PRIMARY KEY (loop_id, number)
) STRICT;

CREATE TABLE runs (
    loop_id            INTEGER NOT NULL REFERENCES loops,
    key                INTEGER NOT NULL,
    round              INTEGER NOT NULL,
    role               TEXT NOT NULL,
    agent              TEXT,
    model              TEXT,
    finding            INTEGER,
    status             TEXT NOT NULL,
    failure            TEXT,
    error              TEXT,
    cost               INTEGER,
    estimated          INTEGER NOT NULL DEFAULT 0,
    input_tokens       INTEGER,
    output_tokens      INTEGER,
    cache_read_tokens  INTEGER,
    cache_write_tokens INTEGER,
    started_at         INTEGER NOT NULL,
    ended_at           INTEGER,
    took_ms            INTEGER,
    PRIMARY KEY (loop_id, key)
) STRICT;

CREATE INDEX runs_by_end ON runs (ended_at, cost);

-- Each loop has its own row for a finding that it met. A ledger's entry is the last one written.
CREATE TABLE findings (
    loop_id          INTEGER NOT NULL REFERENCES loops,
    number           INTEGER NOT NULL,
    written          INTEGER NOT NULL, -- the seq of its last event
    round            INTEGER NOT NULL,
    title            TEXT NOT NULL,
    body             TEXT NOT NULL,
    file             TEXT,
    line             INTEGER,
    severity         TEXT NOT NULL,
    category         TEXT NOT NULL,
    failure_scenario TEXT,
    same_as          TEXT,
    anchor           TEXT NOT NULL, -- JSON
    status           TEXT NOT NULL,
    reason           TEXT NOT NULL,
    rule             TEXT,
    fixed_by         TEXT,
    reported_by      TEXT NOT NULL, -- JSON
    PRIMARY KEY (loop_id, number)
) STRICT;

CREATE TABLE fixes (
    loop_id      INTEGER NOT NULL REFERENCES loops,
    position     INTEGER NOT NULL,
    finding      INTEGER NOT NULL,
    round        INTEGER NOT NULL,
    sha          TEXT NOT NULL,
    tree         TEXT NOT NULL,
    dependencies TEXT NOT NULL,
    message      TEXT NOT NULL,
    proven       INTEGER NOT NULL,
    PRIMARY KEY (loop_id, position)
) STRICT;

CREATE TABLE deliveries (
    loop_id    INTEGER NOT NULL REFERENCES loops,
    position   INTEGER NOT NULL,
    fixes      TEXT NOT NULL,
    moved_from TEXT NOT NULL,
    moved_to   TEXT NOT NULL,
    replayed   INTEGER NOT NULL,
    PRIMARY KEY (loop_id, position)
) STRICT;

CREATE TABLE left_out (
    loop_id  INTEGER NOT NULL REFERENCES loops,
    position INTEGER NOT NULL,
    path     TEXT NOT NULL,
    why      TEXT NOT NULL,
    PRIMARY KEY (loop_id, position)
) STRICT;

CREATE TABLE notes (
    loop_id  INTEGER NOT NULL REFERENCES loops,
    position INTEGER NOT NULL,
    text     TEXT NOT NULL,
    PRIMARY KEY (loop_id, position)
) STRICT;

CREATE TABLE events (
    seq     INTEGER PRIMARY KEY AUTOINCREMENT,
    loop_id INTEGER NOT NULL REFERENCES loops,
    time    INTEGER NOT NULL,
    type    TEXT NOT NULL,
    data    TEXT NOT NULL -- JSON
) STRICT;

CREATE INDEX events_by_loop ON events (loop_id, seq);

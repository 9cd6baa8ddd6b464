-- The attempts and observations of a loop of kind `review`.
CREATE TABLE opinions (
    loop_id INTEGER PRIMARY KEY REFERENCES loops,
    opinion TEXT NOT NULL -- JSON
) STRICT;

-- A reviewer's session id, hashed. One that is seen twice is not fresh.
ALTER TABLE runs ADD COLUMN session TEXT;
CREATE INDEX runs_by_session ON runs (session) WHERE session IS NOT NULL;

-- What the Stop gate remembers of each conversation in each checkout.
CREATE TABLE gates (
    checkout     TEXT NOT NULL,
    conversation TEXT NOT NULL, -- hashed
    head         TEXT,          -- HEAD when the conversation began or was last approved
    snapshot     TEXT,          -- the files then, as a commit on `head`
    state        TEXT NOT NULL, -- JSON
    seen_at      INTEGER NOT NULL,
    PRIMARY KEY (checkout, conversation)
) STRICT;

-- What a prompt loop has to do.
CREATE TABLE agendas (
    loop_id INTEGER PRIMARY KEY REFERENCES loops,
    agenda  TEXT NOT NULL -- JSON
) STRICT;

-- What a prompt loop's round came to, as JSON.
ALTER TABLE rounds ADD COLUMN turn TEXT;

-- What the user told a loop, and the round that it is for.
CREATE TABLE steering (
    loop_id  INTEGER NOT NULL REFERENCES loops,
    position INTEGER NOT NULL,
    round    INTEGER NOT NULL,
    text     TEXT NOT NULL,
    PRIMARY KEY (loop_id, position)
) STRICT;

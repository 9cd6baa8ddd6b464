-- A review that a later one of its ledger has replaced. The Stop gate makes thousands of them, and
-- a listing must find the other loops without walking past those.
ALTER TABLE loops ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;
UPDATE loops SET superseded = 1 WHERE kind = 'review' AND id < (
    SELECT max(id) FROM loops AS later WHERE later.ledger_id = loops.ledger_id AND later.kind = 'review'
);
-- Not with an OR, or the planner takes these for the far smaller `loops_alive` ones.
CREATE INDEX loops_current ON loops (id) WHERE NOT (superseded AND state = 'done');
CREATE INDEX loops_current_by_repo ON loops (repo, id) WHERE NOT (superseded AND state = 'done');
CREATE INDEX loops_current_by_ledger ON loops (ledger_id, id) WHERE NOT (superseded AND state = 'done');

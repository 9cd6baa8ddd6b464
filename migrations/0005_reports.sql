-- A report reads only the loops of its period.
CREATE INDEX loops_by_start ON loops (created_at);

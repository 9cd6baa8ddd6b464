-- How many of the loop's first rounds, notes and steering its checkpoint no longer holds, as JSON.
ALTER TABLE loops ADD COLUMN archived TEXT NOT NULL DEFAULT '{}';

-- So that a round's totals, and the runs in flight, are found without reading all of a loop's runs.
CREATE INDEX runs_by_round ON runs (loop_id, round);
CREATE INDEX runs_in_flight ON runs (loop_id, key) WHERE status = 'running';

-- What a fix loop keeps of the last time that it caught up with its branch, as JSON.
ALTER TABLE loops ADD COLUMN caught_up TEXT NOT NULL DEFAULT 'null';

-- The loop starts again when its branch moves.
ALTER TABLE loops ADD COLUMN following INTEGER NOT NULL DEFAULT 0;

-- The user has given up the loop's unapplied changes.
ALTER TABLE loops ADD COLUMN discarded INTEGER NOT NULL DEFAULT 0;

-- The fix was already on the branch when its loop caught up. Such fixes come first.
ALTER TABLE fixes ADD COLUMN on_branch INTEGER NOT NULL DEFAULT 0;

-- When a branch of this name was last renamed, as far as rlctl has followed.
ALTER TABLE ledgers ADD COLUMN renamed_at INTEGER NOT NULL DEFAULT 0;

CREATE INDEX findings_dismissed ON findings (loop_id) WHERE status = 'dismissed';

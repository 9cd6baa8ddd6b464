-- The tests that the loop's work has edited, and what the check says without those edits, as JSON.
ALTER TABLE loops ADD COLUMN edited_tests TEXT NOT NULL DEFAULT 'null';

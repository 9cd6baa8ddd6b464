-- What a loop has pushed and posted, as JSON.
ALTER TABLE loops ADD COLUMN shared TEXT NOT NULL DEFAULT '{}';

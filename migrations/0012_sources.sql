-- Who has reported the finding besides the loop's reviewers, as JSON.
ALTER TABLE findings ADD COLUMN sources TEXT NOT NULL DEFAULT '[]';

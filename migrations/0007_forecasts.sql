-- What a later review says that a finding's fix left undone, as JSON.
ALTER TABLE findings ADD COLUMN remainder TEXT;

-- The round's reviews read the loop's latest fixes, and not the whole change.
ALTER TABLE rounds ADD COLUMN only_fixes INTEGER NOT NULL DEFAULT 0;

-- What an agent's run was expected to cost at list prices. Later forecasts compare it with `cost`.
ALTER TABLE runs ADD COLUMN list_cost INTEGER;

-- The model that rlctl asked for, if any. `model` becomes the one that answered.
ALTER TABLE runs ADD COLUMN requested_model TEXT;

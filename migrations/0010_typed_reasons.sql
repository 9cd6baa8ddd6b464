-- A loop's reason and each note as JSON, with a code. The columns of text stay beside them.
-- A plain JSON string stands for one that has no code.
ALTER TABLE loops ADD COLUMN reason_detail TEXT;
ALTER TABLE notes ADD COLUMN detail TEXT;
UPDATE notes SET detail = json_quote(text);

-- These notes are removed once what they say is missing has happened. A checkpoint has its own
-- copy of its loop's notes.
WITH topics (pattern, topic) AS (VALUES
    ('The % not applied, because %', 'apply'),
    ('The % could not be applied: %', 'apply'),
    ('The % not pushed, because %', 'push'),
    ('Nothing was pushed%', 'push'),
    ('No comment was posted%', 'comment'),
    ('The fix of F% was verified, but the loop ended %', 'accepting_fixes'))
UPDATE notes SET detail = json_object('code', 'migrated', 'topic', topic, 'text', text)
FROM topics WHERE text LIKE pattern;
UPDATE checkpoints SET state = json_replace(state, '$.book.notes', json((
    SELECT json_group_array(json(detail) ORDER BY position) FROM notes
    WHERE notes.loop_id = checkpoints.loop_id)))
WHERE json_valid(state) AND loop_id IN (SELECT loop_id FROM notes WHERE json_type(detail) = 'object');

-- The command that is suggested for a loop depends on these three reasons.
UPDATE loops SET reason_detail = CASE
    WHEN state = 'paused' AND reason LIKE '%which it runs, is changed%'
        THEN json_object('code', 'check_edited', 'cause', reason)
    WHEN outcome IN ('round_cap', 'cost_cap') AND instr(reason, 'daily_')
        THEN json_object('code', 'daily_limit',
                         'failure', json_object('kind', 'daily_cost', 'message', reason))
    WHEN outcome = 'time_cap' AND reason LIKE 'a usage limit lasts longer than max_wait allows: %'
        THEN json_object('code', 'usage_limit_too_long',
                         'failure', json_object('kind', 'other', 'message', substr(reason, instr(reason, ': ') + 2)))
    ELSE json_quote(reason)
END WHERE reason IS NOT NULL;

-- The user dropped the finding's fix. A dismissal overwrote that reason, which then only an event has.
ALTER TABLE findings ADD COLUMN was_dropped INTEGER NOT NULL DEFAULT 0;
UPDATE findings SET was_dropped = 1
WHERE reason = 'the user dropped its fix' OR status = 'dismissed' AND EXISTS (
    SELECT 1 FROM events WHERE events.loop_id = findings.loop_id AND type = 'finding'
        AND data ->> 'reason' = 'the user dropped its fix' AND data ->> 'id' = 'F' || number);

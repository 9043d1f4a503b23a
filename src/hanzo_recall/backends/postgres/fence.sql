-- Every change starts here. It takes the store's lock, and returns the earlier answer to this ticket if there is
-- one. Otherwise it checks the fence.
--
-- Two settings of the transaction name the fence's key and a copy's fencing token. They are no arguments because
-- servers of format 1 call the same functions. Those set neither, and so heed their own key.
CREATE OR REPLACE FUNCTION $schema.recall_begin(call uuid, heed_fence boolean) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    fence text := coalesce(nullif(current_setting('hanzo_recall.fence', true), ''), '$fence');
    token text := nullif(current_setting('hanzo_recall.token', true), '');
    earlier integer[];
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    PERFORM FROM $schema.recall_header FOR UPDATE;
    SELECT answer INTO earlier FROM $schema.recall_receipts WHERE ticket = call;
    IF earlier IS NULL AND (heed_fence OR token IS NOT NULL)
        AND (SELECT value FROM $schema.recall_state WHERE key = fence) IS DISTINCT FROM token THEN
        RAISE SQLSTATE '$fenced';
    END IF;
    RETURN earlier;
END $$;

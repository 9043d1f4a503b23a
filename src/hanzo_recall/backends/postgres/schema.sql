-- $schema stands for the quoted name of the schema, and $format for the version of the records. fence.sql has the
-- function recall_begin. A doc is the number of a record, and a token is a term or label in the inverted index.

-- Every change locks this one row until it commits. So changes commit in the order of their `seq`,
-- which a sequence would not promise, and a reader that has seen one has seen all before it.
CREATE TABLE $schema.recall_header (
    format integer NOT NULL,
    seq bigint NOT NULL,
    last_doc integer NOT NULL
);
INSERT INTO $schema.recall_header VALUES ($format, 0, 0);

CREATE TABLE $schema.recall_records (
    doc integer PRIMARY KEY,  -- counts up as records are added, and is never reused
    seq bigint NOT NULL UNIQUE,
    id bytea NOT NULL UNIQUE,  -- UTF-8, since text cannot hold NUL
    revision bigint NOT NULL,
    key text COLLATE "C" NOT NULL,
    slot bigint NOT NULL,
    created_at bigint NOT NULL,
    live_until bigint NOT NULL,
    labels text[] COLLATE "C" NOT NULL,
    terms text COLLATE "C" NOT NULL,
    model text COLLATE "C",
    dims integer,
    vectors bytea,
    body text NOT NULL
);
CREATE INDEX ON $schema.recall_records (key);
CREATE INDEX ON $schema.recall_records (slot);
CREATE INDEX ON $schema.recall_records (created_at, id) INCLUDE (doc);
CREATE INDEX ON $schema.recall_records (live_until) INCLUDE (doc) WHERE live_until < 4611686018427387904;

-- The form of a token in the index. A label can be too long for an index entry, so its end becomes a hash.
CREATE FUNCTION $schema.recall_clip(token text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN octet_length(token) <= 400 THEN token
    ELSE left(token, 400) || encode(sha256(replace(token, E'\\', E'\\\\')::bytea), 'hex') END;

-- The inverted index. A row covers 256 docs, so that a write rewrites little.
CREATE TABLE $schema.recall_postings (
    token text COLLATE "C" NOT NULL,
    block integer NOT NULL,
    docs integer[] NOT NULL
) WITH (fillfactor = 80);
CREATE UNIQUE INDEX ON $schema.recall_postings ($schema.recall_clip(token), block);

-- The sign of each dimension of each vector, which picks a shortlist.
CREATE TABLE $schema.recall_signs (
    doc integer NOT NULL,
    space text COLLATE "C" NOT NULL,
    signs bit varying NOT NULL
);
CREATE INDEX ON $schema.recall_signs (doc);

CREATE TABLE $schema.recall_erased (seq bigint PRIMARY KEY, doc integer NOT NULL, id bytea NOT NULL);
CREATE TABLE $schema.recall_state (key text COLLATE "C" PRIMARY KEY, value text NOT NULL);

-- Idempotency keys: the answer to each recent call, so that sending it again after a lost reply changes nothing.
CREATE TABLE $schema.recall_receipts (ticket uuid PRIMARY KEY, given timestamptz NOT NULL, answer integer[] NOT NULL);
CREATE INDEX ON $schema.recall_receipts (given);

-- The planner's statistics would keep samples of text that has been erased.
ALTER TABLE $schema.recall_records
    ALTER labels SET STATISTICS 0, ALTER terms SET STATISTICS 0, ALTER body SET STATISTICS 0,
    ALTER vectors SET STATISTICS 0;
ALTER TABLE $schema.recall_postings ALTER token SET STATISTICS 0, ALTER docs SET STATISTICS 0;
ALTER INDEX $schema.recall_postings_recall_clip_block_idx ALTER 1 SET STATISTICS 0;

-- A record's tokens. Only terms have no space, so the kinds cannot collide. postings.py has the same spellings.
CREATE FUNCTION $schema.recall_tokens(terms text, labels text[], model text, dims integer)
RETURNS SETOF text LANGUAGE sql IMMUTABLE AS $$
    SELECT unnest(string_to_array(terms, ' ')) COLLATE "C"
    UNION SELECT ' ' || unnest(labels)
    UNION SELECT '* all'
    UNION SELECT '* ' || dims::text || ' ' || model WHERE model IS NOT NULL
$$;

-- Saves the answer to a call, and now and then deletes old answers.
CREATE FUNCTION $schema.recall_finish(call uuid, result integer[]) RETURNS integer[] LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO $schema.recall_receipts VALUES (call, now(), result);
    IF random() < 0.02 THEN
        DELETE FROM $schema.recall_receipts WHERE given < now() - interval '2 hours';
    END IF;
    RETURN result;
END $$;

-- Removes these docs from the inverted index and from recall_signs.
CREATE FUNCTION $schema.recall_unindex(gone integer[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    emptied tid[];
BEGIN
    WITH lost AS (
        SELECT token, doc >> 8 AS block, array_agg(doc) AS docs
        FROM $schema.recall_records, $schema.recall_tokens(terms, labels, model, dims) AS token
        WHERE doc = ANY (gone) GROUP BY 1, 2
    ), changed AS (
        UPDATE $schema.recall_postings AS p SET docs = CASE
            WHEN cardinality(lost.docs) = 1 THEN array_remove(p.docs, lost.docs[1])
            ELSE ARRAY(SELECT unnest(p.docs) EXCEPT SELECT unnest(lost.docs)) END
        FROM lost WHERE $schema.recall_clip(p.token) = $schema.recall_clip(lost.token) AND p.block = lost.block
        RETURNING p.ctid AS place, p.docs
    )
    SELECT array_agg(place) INTO emptied FROM changed WHERE docs = '{}';
    DELETE FROM $schema.recall_postings WHERE ctid = ANY (emptied);
    DELETE FROM $schema.recall_signs WHERE doc = ANY (gone);
END $$;

-- Returns the positions, from 1, of the records that it refused. `all_signs` has a digit for each byte of a vector.
CREATE FUNCTION $schema.recall_write(
    call uuid, is_copy boolean, ids bytea[], revisions bigint[], keys text[], slots bigint[], created bigint[],
    lives bigint[], all_terms text[], all_labels text[], bodies text[], models text[], all_dims integer[],
    all_vectors bytea[], spaces text[], all_signs text[]
) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    refused integer[] := $schema.recall_begin(call, NOT is_copy);
    head $schema.recall_header;
    new_docs integer[];
    replaced integer[];
BEGIN
    IF refused IS NOT NULL THEN
        RETURN refused;
    END IF;
    SELECT * INTO head FROM $schema.recall_header;
    SELECT array_agg(CASE WHEN taken THEN coalesce(doc, head.last_doc + added) END ORDER BY place),
        array_agg(doc) FILTER (WHERE taken AND doc IS NOT NULL),
        coalesce(array_agg(place) FILTER (WHERE NOT taken), '{}')
    INTO new_docs, replaced, refused
    FROM (
        SELECT place, doc, taken, count(*) FILTER (WHERE taken AND doc IS NULL) OVER (ORDER BY place) AS added
        FROM unnest(ids, revisions) WITH ORDINALITY AS given (id, revision, place)
        LEFT JOIN $schema.recall_records AS stored USING (id),
        LATERAL (SELECT is_copy OR given.revision = coalesce(stored.revision, 0) + 1) AS verdict (taken)
    ) AS judged;
    IF replaced IS NOT NULL THEN
        PERFORM $schema.recall_unindex(replaced);
        DELETE FROM $schema.recall_records WHERE doc = ANY (replaced);
    END IF;

    WITH given AS (
        SELECT * FROM unnest(
            new_docs, ids, revisions, keys, slots, created, lives, all_labels, all_terms, models, all_dims,
            all_vectors, bodies, spaces, all_signs
        ) WITH ORDINALITY AS given (
            doc, id, revision, key, slot, created_at, live_until, labels, terms, model, dims,
            vectors, body, space, signs, place
        ) WHERE doc IS NOT NULL
    ), stored AS (
        INSERT INTO $schema.recall_records
        SELECT doc, head.seq + place, id, revision, key, slot, created_at, live_until,
            string_to_array(labels, ' '), terms, model, dims, vectors, body
        FROM given RETURNING doc, terms, labels, model, dims
    ), signed AS (
        INSERT INTO $schema.recall_signs
        SELECT doc, space, part::bit varying FROM given, unnest(string_to_array(signs, ' ')) AS part
    )
    INSERT INTO $schema.recall_postings AS p
    SELECT token, doc >> 8, array_agg(doc)
    FROM stored, $schema.recall_tokens(terms, labels, model, dims) AS token GROUP BY 1, 2
    ON CONFLICT ($schema.recall_clip(token), block) DO UPDATE SET docs = p.docs || excluded.docs;

    UPDATE $schema.recall_header
    SET seq = seq + cardinality(ids), last_doc = greatest(last_doc, (SELECT max(doc) FROM unnest(new_docs) AS doc));
    RETURN $schema.recall_finish(call, refused);
END $$;

CREATE FUNCTION $schema.recall_erase(call uuid, is_copy boolean, ids bytea[]) RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    gone integer[] := $schema.recall_begin(call, NOT is_copy);
BEGIN
    IF gone IS NOT NULL THEN
        RETURN gone;
    END IF;
    gone := ARRAY(SELECT doc FROM $schema.recall_records WHERE id = ANY (ids));
    PERFORM $schema.recall_unindex(gone);
    WITH deleted AS (DELETE FROM $schema.recall_records WHERE doc = ANY (gone) RETURNING doc, id)
    INSERT INTO $schema.recall_erased
    SELECT (SELECT seq FROM $schema.recall_header) + row_number() OVER (), doc, id FROM deleted;
    UPDATE $schema.recall_header SET seq = seq + cardinality(gone);
    RETURN $schema.recall_finish(call, gone);
END $$;

-- Returns {1} if it set the entry.
CREATE FUNCTION $schema.recall_swap(call uuid, name text, was text, becomes text)
RETURNS integer[] LANGUAGE plpgsql AS $$
DECLARE
    earlier integer[] := $schema.recall_begin(call, false);
BEGIN
    IF earlier IS NOT NULL THEN
        RETURN earlier;
    ELSIF (SELECT value FROM $schema.recall_state WHERE key = name) IS DISTINCT FROM was THEN
        RETURN $schema.recall_finish(call, '{}');
    END IF;
    DELETE FROM $schema.recall_state WHERE key = name;
    INSERT INTO $schema.recall_state SELECT name, becomes WHERE becomes IS NOT NULL;
    RETURN $schema.recall_finish(call, '{1}');
END $$;

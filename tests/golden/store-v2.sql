-- A store of schema version 2: pg_dump's statements, without the schema's name.

CREATE FUNCTION turnfold_save_snapshot(log_id text, base bigint, new_release text, new_seq bigint, new_event_id text, new_checksum bigint, new_data bytea, names text[], new_values bytea[], checksums bigint[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    log_key bigint;
    stored_seq bigint;
BEGIN
    PERFORM set_config('synchronous_commit', 'off', true);
    SELECT key INTO log_key FROM turnfold_logs AS owner JOIN turnfold_events AS event ON log = key
    WHERE owner.id = log_id AND seq = new_seq AND event.id = new_event_id FOR KEY SHARE OF owner;
    IF NOT FOUND THEN RETURN false; END IF;
    PERFORM pg_advisory_xact_lock(hashtext('turnfold snapshot'), hashtext(log_id));
    IF base = 0 THEN
        DELETE FROM turnfold_snapshot_entries WHERE log = log_key;
    ELSE
        SELECT seq INTO stored_seq FROM turnfold_snapshots
        WHERE log = log_key AND release = new_release AND seq >= base;
        IF NOT FOUND OR stored_seq >= new_seq THEN RETURN FOUND; END IF;
    END IF;
    DELETE FROM turnfold_snapshots WHERE log = log_key;
    INSERT INTO turnfold_snapshots
    VALUES (log_key, new_release, new_seq, new_event_id, new_checksum, new_data);
    INSERT INTO turnfold_snapshot_entries
    SELECT log_key, * FROM unnest(names, new_values, checksums)
    ON CONFLICT (log, name) DO UPDATE SET value = excluded.value, checksum = excluded.checksum;
    RETURN true;
END $$;

CREATE TABLE turnfold_events (
    log bigint NOT NULL,
    seq bigint NOT NULL,
    v integer NOT NULL,
    id text NOT NULL,
    at bigint NOT NULL,
    type text NOT NULL,
    data text NOT NULL,
    checksum bigint
);

CREATE UNLOGGED TABLE turnfold_live (
    id text NOT NULL,
    name text NOT NULL,
    basis bigint NOT NULL,
    start bigint NOT NULL,
    pieces text NOT NULL,
    upto bigint NOT NULL
);

CREATE TABLE turnfold_logs (
    key bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    user_id text,
    length bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    indexed bigint DEFAULT 0 NOT NULL,
    standing_seq bigint DEFAULT 0 NOT NULL,
    status text DEFAULT 'idle'::text NOT NULL,
    has_work boolean DEFAULT false NOT NULL,
    due_at bigint
);

ALTER TABLE turnfold_logs ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME turnfold_logs_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE turnfold_memories (
    key bigint NOT NULL,
    log bigint,
    scope text NOT NULL,
    source text NOT NULL,
    conversation_id text NOT NULL,
    user_id text,
    kind text NOT NULL,
    text text NOT NULL,
    at bigint NOT NULL,
    digest text NOT NULL,
    terms tsvector NOT NULL
);

ALTER TABLE turnfold_memories ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME turnfold_memories_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE turnfold_snapshot_entries (
    log bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    value bytea NOT NULL,
    checksum bigint NOT NULL
);

CREATE TABLE turnfold_snapshots (
    log bigint NOT NULL,
    release text NOT NULL,
    seq bigint NOT NULL,
    event_id text NOT NULL,
    checksum bigint NOT NULL,
    data bytea NOT NULL
);

CREATE TABLE turnfold_version (
    version integer NOT NULL
);

INSERT INTO turnfold_events VALUES (1, 1, 1, '7048fdec003e9b18', 1798178558838, 'opened', '{"user_id":"ann"}', 3325442360);
INSERT INTO turnfold_events VALUES (1, 2, 1, '1b3536d2daf36a2d', 1798178558838, 'configured', '{"config":{"tools":[{"name":"issue_refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order_id\":{\"type\":\"string\"}},\"required\":[\"order_id\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}]}}', 1772109349);
INSERT INTO turnfold_events VALUES (1, 3, 1, 'efcc6d5a0c479028', 1798178558844, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"My favorite café is in 東京\u0000"}]}}', 2534753890);
INSERT INTO turnfold_events VALUES (1, 4, 1, 'a3a5c55915e31efe', 1798178558857, 'driver_started', '{}', 1396576191);
INSERT INTO turnfold_events VALUES (1, 5, 1, 'ba74bf335d0f5eff', 1798178558857, 'turn_started', '{"epoch":4}', 2485376531);
INSERT INTO turnfold_events VALUES (1, 6, 1, '7df89cc3319cb971', 1798178558869, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"remember_fact","arguments":"{\"text\":\"Likes a café\",\"kind\":\"preference\"}"}]},"usage":{"input_tokens":7,"output_tokens":14}}', 1847413544);
INSERT INTO turnfold_events VALUES (1, 7, 1, '2396381d975c1882', 1798178558869, 'tool_started', '{"epoch":4,"call_id":"call_1"}', 2748094533);
INSERT INTO turnfold_events VALUES (1, 8, 1, 'de597af21d9183ef', 1798178558896, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_1","content":"Remembered."}}', 4152617602);
INSERT INTO turnfold_events VALUES (1, 9, 1, '2fe42fefefca004f', 1798178558901, 'model_replied', '{"epoch":4,"basis":8,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Noted."}]},"usage":{"input_tokens":46,"output_tokens":2}}', 3044533675);
INSERT INTO turnfold_events VALUES (1, 10, 1, 'd9de06045c14403f', 1798178558901, 'turn_ended', '{"epoch":4,"turn":1}', 337705573);
INSERT INTO turnfold_events VALUES (1, 11, 1, '92b3f86c3c4bc88c', 1798178558905, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"Refund order 7"}]}}', 822912345);
INSERT INTO turnfold_events VALUES (1, 12, 1, 'd6f2e6ed14d8559a', 1798178558908, 'driver_started', '{}', 3845928625);
INSERT INTO turnfold_events VALUES (1, 13, 1, '9f5fe8f2d8c4287c', 1798178558908, 'turn_started', '{"epoch":12}', 3228619239);
INSERT INTO turnfold_events VALUES (1, 14, 1, '1fb94106e479478c', 1798178558913, 'model_replied', '{"epoch":12,"basis":13,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_2","name":"search_messages","arguments":"{\"query\":\"cafe\"}"}]},"usage":{"input_tokens":51,"output_tokens":8}}', 965803246);
INSERT INTO turnfold_events VALUES (1, 15, 1, '8a6a1520cbb840b3', 1798178558913, 'tool_started', '{"epoch":12,"call_id":"call_2"}', 3062843710);
INSERT INTO turnfold_events VALUES (1, 16, 1, '74770a62ea69de1c', 1798178558933, 'tool_finished', '{"epoch":12,"result":{"call_id":"call_2","content":"[{\"role\":\"user\",\"text\":\"My favorite café is in 東京\",\"at\":\"2026-12-25 06:02 UTC\"}]"}}', 1390375100);
INSERT INTO turnfold_events VALUES (1, 17, 1, '6a4e94500992b38d', 1798178558936, 'model_replied', '{"epoch":12,"basis":16,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_3","name":"issue_refund","arguments":"{\"order_id\":\"7\"}"}]},"usage":{"input_tokens":103,"output_tokens":7}}', 1755234567);
INSERT INTO turnfold_events VALUES (1, 18, 1, 'a7fb235449dde203', 1798178558940, 'call_screened', '{"epoch":12,"call_id":"call_3","needs_approval":true}', 825220533);

INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (1, 'golden', 'conversation', 'ann', 18, 1798178558838, 1798178558940, 10, 18, 'awaiting_approval', false, NULL);

INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (1, NULL, 'user:ann', 'fact', 'golden', 'ann', 'preference', 'Likes a café', 1798178558872, 'a468300845964355479d1a38af382c2f', '''cafe'':3 ''like'':1');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (2, 1, 'user:ann', 'message', 'golden', 'ann', 'user', 'My favorite café is in 東京', 1798178558844, '81172362472f3f6a36c309fd94abf4e9', '''cafe'':3 ''favorit'':2 ''京'':8 ''東'':7 ''東京'':6');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (3, 1, 'user:ann', 'message', 'golden', 'ann', 'assistant', 'Noted.', 1798178558901, 'a2394893584476844ca98b612f9e5c5c', '''note'':1');

INSERT INTO turnfold_snapshot_entries VALUES (1, '2db029d16a20d579b9517d8ca77b44f7', '\xe69db1e4baac', 1629940765);

INSERT INTO turnfold_snapshots VALUES (1, 'golden', 18, 'a7fb235449dde203', 2852537110, '\x00ff');

INSERT INTO turnfold_version VALUES (2);

SELECT pg_catalog.setval('turnfold_logs_key_seq', 1, true);

SELECT pg_catalog.setval('turnfold_memories_key_seq', 3, true);

ALTER TABLE ONLY turnfold_events
    ADD CONSTRAINT turnfold_events_pkey PRIMARY KEY (log, seq);

ALTER TABLE ONLY turnfold_live
    ADD CONSTRAINT turnfold_live_pkey PRIMARY KEY (id, name, start);

ALTER TABLE ONLY turnfold_logs
    ADD CONSTRAINT turnfold_logs_id_key UNIQUE (id);

ALTER TABLE ONLY turnfold_logs
    ADD CONSTRAINT turnfold_logs_pkey PRIMARY KEY (key);

ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_conversation_id_digest_key UNIQUE (conversation_id, digest);

ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_pkey PRIMARY KEY (key);

ALTER TABLE ONLY turnfold_snapshot_entries
    ADD CONSTRAINT turnfold_snapshot_entries_pkey PRIMARY KEY (log, name);

ALTER TABLE ONLY turnfold_snapshots
    ADD CONSTRAINT turnfold_snapshots_pkey PRIMARY KEY (log);

ALTER TABLE ONLY turnfold_version
    ADD CONSTRAINT turnfold_version_pkey PRIMARY KEY (version);

CREATE INDEX turnfold_logs_by_deadline ON turnfold_logs USING btree (due_at) WHERE (due_at IS NOT NULL);

CREATE INDEX turnfold_logs_by_status ON turnfold_logs USING btree (status, updated_at DESC, id);

CREATE INDEX turnfold_logs_by_user ON turnfold_logs USING btree (user_id) WHERE (user_id IS NOT NULL);

CREATE INDEX turnfold_logs_stale ON turnfold_logs USING btree (key) WHERE (standing_seq < length);

CREATE INDEX turnfold_logs_with_work ON turnfold_logs USING btree (updated_at) WHERE has_work;

CREATE INDEX turnfold_memories_by_log ON turnfold_memories USING btree (log);

CREATE INDEX turnfold_memories_by_scope ON turnfold_memories USING btree (scope, source, at);

CREATE INDEX turnfold_memories_by_terms ON turnfold_memories USING gin (terms);

ALTER TABLE ONLY turnfold_events
    ADD CONSTRAINT turnfold_events_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;

ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;

ALTER TABLE ONLY turnfold_snapshot_entries
    ADD CONSTRAINT turnfold_snapshot_entries_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;

ALTER TABLE ONLY turnfold_snapshots
    ADD CONSTRAINT turnfold_snapshots_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;

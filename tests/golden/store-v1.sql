-- A store of schema version 1: pg_dump's statements, without the schema's name.

CREATE TABLE turnfold_events (
    log bigint NOT NULL,
    seq bigint NOT NULL,
    v integer NOT NULL,
    id text NOT NULL,
    at bigint NOT NULL,
    type text NOT NULL,
    data text NOT NULL
);

CREATE TABLE turnfold_logs (
    key bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    user_id text,
    length bigint NOT NULL,
    created_at bigint NOT NULL,
    updated_at bigint NOT NULL,
    indexed bigint DEFAULT 0 NOT NULL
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

CREATE TABLE turnfold_version (
    version integer NOT NULL
);

INSERT INTO turnfold_events VALUES (1, 1, 1, '0e19746495ba7bd2', 1798178560585, 'opened', '{"user_id":"ann"}');
INSERT INTO turnfold_events VALUES (1, 2, 1, 'e8cfb48a0dc4b812', 1798178560585, 'configured', '{"config":{"tools":[{"name":"issue_refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order_id\":{\"type\":\"string\"}},\"required\":[\"order_id\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}]}}');
INSERT INTO turnfold_events VALUES (1, 3, 1, '94e5f5da52e38c2b', 1798178560601, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"My favorite café is in 東京\u0000"}]}}');
INSERT INTO turnfold_events VALUES (1, 4, 1, '6e5b1e2a3b494e32', 1798178560685, 'driver_started', '{}');
INSERT INTO turnfold_events VALUES (1, 5, 1, 'f5f27e47d0abf6c5', 1798178560685, 'turn_started', '{"epoch":4}');
INSERT INTO turnfold_events VALUES (1, 6, 1, 'dc1056df7f9fce51', 1798178560701, 'model_replied', '{"epoch":4,"basis":5,"took_ms":10,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"remember_fact","arguments":"{\"text\":\"Likes a café\",\"kind\":\"preference\"}"}]},"usage":{"input_tokens":7,"output_tokens":14}}');
INSERT INTO turnfold_events VALUES (1, 7, 1, '4c26c636ec389d02', 1798178560701, 'tool_started', '{"epoch":4,"call_id":"call_1"}');
INSERT INTO turnfold_events VALUES (1, 8, 1, '518cc5c9e704f936', 1798178560735, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_1","content":"Remembered."}}');
INSERT INTO turnfold_events VALUES (1, 9, 1, '8e6bd8b86567dc27', 1798178560746, 'model_replied', '{"epoch":4,"basis":8,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Noted."}]},"usage":{"input_tokens":46,"output_tokens":2}}');
INSERT INTO turnfold_events VALUES (1, 10, 1, '474524c2fbdc7a2a', 1798178560746, 'turn_ended', '{"epoch":4,"turn":1}');
INSERT INTO turnfold_events VALUES (1, 11, 1, 'f15b3cc15e42abb6', 1798178560763, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"Refund order 7"}]}}');
INSERT INTO turnfold_events VALUES (1, 12, 1, '6763b34bb8593994', 1798178560771, 'driver_started', '{}');
INSERT INTO turnfold_events VALUES (1, 13, 1, '4a7077b57c16e678', 1798178560771, 'turn_started', '{"epoch":12}');
INSERT INTO turnfold_events VALUES (1, 14, 1, '4270e146bd354272', 1798178560775, 'model_replied', '{"epoch":12,"basis":13,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_2","name":"search_messages","arguments":"{\"query\":\"cafe\"}"}]},"usage":{"input_tokens":51,"output_tokens":8}}');
INSERT INTO turnfold_events VALUES (1, 15, 1, '949f424709133878', 1798178560775, 'tool_started', '{"epoch":12,"call_id":"call_2"}');
INSERT INTO turnfold_events VALUES (1, 16, 1, '209bd95308b099e8', 1798178560832, 'tool_finished', '{"epoch":12,"result":{"call_id":"call_2","content":"[{\"role\":\"user\",\"text\":\"My favorite café is in 東京\",\"at\":\"2026-12-25 06:02 UTC\"}]"}}');
INSERT INTO turnfold_events VALUES (1, 17, 1, 'd82713587f6b0e3b', 1798178560844, 'model_replied', '{"epoch":12,"basis":16,"took_ms":2,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_3","name":"issue_refund","arguments":"{\"order_id\":\"7\"}"}]},"usage":{"input_tokens":103,"output_tokens":7}}');
INSERT INTO turnfold_events VALUES (1, 18, 1, 'd3faab8154c53545', 1798178560862, 'call_screened', '{"epoch":12,"call_id":"call_3","needs_approval":true}');

INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (1, 'golden', 'conversation', 'ann', 18, 1798178560585, 1798178560862, 10);

INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (1, NULL, 'user:ann', 'fact', 'golden', 'ann', 'preference', 'Likes a café', 1798178560709, 'a468300845964355479d1a38af382c2f', '''cafe'':3 ''like'':1');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (2, 1, 'user:ann', 'message', 'golden', 'ann', 'user', 'My favorite café is in 東京', 1798178560601, 'bbfce46e20a6603ed78306019bdfa0b1', '''cafe'':3 ''favorit'':2 ''京'':8 ''東'':7 ''東京'':6');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (3, 1, 'user:ann', 'message', 'golden', 'ann', 'assistant', 'Noted.', 1798178560746, '0fd1d0dea9159bbcacb9655d79e379b2', '''note'':1');

INSERT INTO turnfold_version VALUES (1);

SELECT pg_catalog.setval('turnfold_logs_key_seq', 1, true);

SELECT pg_catalog.setval('turnfold_memories_key_seq', 3, true);

ALTER TABLE ONLY turnfold_events
    ADD CONSTRAINT turnfold_events_pkey PRIMARY KEY (log, seq);

ALTER TABLE ONLY turnfold_logs
    ADD CONSTRAINT turnfold_logs_id_key UNIQUE (id);

ALTER TABLE ONLY turnfold_logs
    ADD CONSTRAINT turnfold_logs_pkey PRIMARY KEY (key);

ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_conversation_id_digest_key UNIQUE (conversation_id, digest);

ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_pkey PRIMARY KEY (key);

ALTER TABLE ONLY turnfold_version
    ADD CONSTRAINT turnfold_version_pkey PRIMARY KEY (version);

CREATE INDEX turnfold_logs_by_user ON turnfold_logs USING btree (user_id) WHERE (user_id IS NOT NULL);

CREATE INDEX turnfold_memories_by_log ON turnfold_memories USING btree (log);

CREATE INDEX turnfold_memories_by_scope ON turnfold_memories USING btree (scope, source, at);

CREATE INDEX turnfold_memories_by_terms ON turnfold_memories USING gin (terms);

ALTER TABLE ONLY turnfold_events
    ADD CONSTRAINT turnfold_events_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;

ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;


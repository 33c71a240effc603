
CREATE TABLE turnfold_attachment_uses (
    log bigint NOT NULL,
    seq bigint NOT NULL,
    digest text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE turnfold_attachments (
    digest text NOT NULL COLLATE pg_catalog."C",
    size bigint NOT NULL,
    data text NOT NULL
);
ALTER TABLE ONLY turnfold_attachments ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE turnfold_bookmarks (
    log bigint NOT NULL,
    reader text NOT NULL,
    title text NOT NULL,
    release text NOT NULL,
    state bytea NOT NULL
);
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
CREATE TABLE turnfold_log_words (
    key bigint NOT NULL,
    log bigint NOT NULL,
    words tsvector NOT NULL
);
ALTER TABLE turnfold_log_words ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME turnfold_log_words_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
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
    status_seq bigint DEFAULT 0 NOT NULL,
    status text DEFAULT 'idle'::text NOT NULL,
    has_work boolean DEFAULT false NOT NULL,
    due_at bigint,
    owner text,
    agent text DEFAULT ''::text NOT NULL,
    searched bigint DEFAULT 0 NOT NULL,
    rewritten_seq bigint DEFAULT 0 NOT NULL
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
    scope text NOT NULL,
    source text NOT NULL,
    conversation_id text NOT NULL,
    user_id text,
    kind text NOT NULL,
    text text NOT NULL,
    at bigint NOT NULL,
    digest text NOT NULL,
    terms tsvector NOT NULL,
    agent text DEFAULT ''::text NOT NULL
);
ALTER TABLE turnfold_memories ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME turnfold_memories_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE turnfold_servers (
    identity text NOT NULL COLLATE pg_catalog."C",
    description text NOT NULL,
    has_answered boolean NOT NULL,
    noted_at bigint NOT NULL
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
INSERT INTO turnfold_attachment_uses VALUES (2, 3, '9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964');
INSERT INTO turnfold_attachment_uses VALUES (4, 3, '9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964');
INSERT INTO turnfold_attachment_uses VALUES (4, 0, '9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964');
INSERT INTO turnfold_attachments VALUES ('9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964', 264, 'iVBORw0KGgoAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/');
INSERT INTO turnfold_bookmarks VALUES (1, 'searched', 'Never mind', '0.3.0', '\x');
INSERT INTO turnfold_bookmarks VALUES (2, 'searched', 'The vase from Zürich came broken', '0.3.0', '\x');
INSERT INTO turnfold_bookmarks VALUES (3, 'searched', 'I love cafés', '0.3.0', '\x');
INSERT INTO turnfold_bookmarks VALUES (4, 'searched', 'One', '0.3.0', '\x7b22736571223a3130382c226174223a313739383630383836363238352c2265706f6368223a342c22647269766572223a7b22746f6b656e223a2239616136646463316666633534656538227d2c227365747570223a7b22757365725f6964223a22616e6e222c226f776e6572223a2273686f70222c227465616d223a5b2273686f70225d2c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22636f6d70616374696f6e223a7b226d61785f746f6b656e73223a35303030302c226b6565705f726563656e74223a322c2277697468696e5f7475726e223a747275652c226f6e6c795f6f6e5f6f766572666c6f77223a747275657d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39397d227d2c2274696d657273223a5b7b22736571223a3130382c226964223a2239353833313431613463393666356433222c226174223a313739383630383836363238352c226d657373616765223a7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224c61746572227d5d7d2c226475655f6174223a343130323434343830303030302c2267756172646564223a7b226279223a2273686f704039616136646463316666633534656538227d7d5d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383630383836353836382c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383630383836353837322c22736571223a377d7d2c227475726e735f626567756e223a312c22686973746f7279223a7b2273756d6d617279223a22222c2265766963746564223a322c226c656e677468223a322c22707265666978223a7b226564697465645f736571223a3130372c227369676e65645f66726f6d223a327d2c226163636570746564223a322c226861735f6265656e5f6163636570746564223a747275657d2c226a6f6273223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383630383836353835367d2c22736e617073686f745f736571223a3130387d');
INSERT INTO turnfold_bookmarks VALUES (5, 'searched', '', '0.3.0', '\x');
INSERT INTO turnfold_events VALUES (1, 1, 1, 'b57334353af26c41', 1798608865619, 'opened', '{"user_id":"ann","owner":"shop"}', 3336249919);
INSERT INTO turnfold_events VALUES (1, 3, 1, '738d22f6247edf04', 1798608865669, 'driver_started', '{"retry_for_ms":3600000,"token":"520349632f5145f3"}', 3545193742);
INSERT INTO turnfold_events VALUES (1, 4, 1, 'f1779308bb5cef95', 1798608865669, 'configured', '{"epoch":3,"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 4062565283);
INSERT INTO turnfold_events VALUES (1, 5, 1, '6b41729d1d77c24f', 1798608865676, 'input_guarded', '{"epoch":3,"guarded":{"action":"blocked","reason":"no cards"},"queued":2,"message":{"role":"user","parts":[]}}', 1397427582);
INSERT INTO turnfold_events VALUES (1, 2, 1, '6c8846791d96e788', 1798608865627, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"[kept out by a guard]"}]}}', 4254145595);
INSERT INTO turnfold_events VALUES (1, 6, 1, 'f8f3b47d893c7626', 1798608865696, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"Never mind"}]}}', 29340732);
INSERT INTO turnfold_events VALUES (1, 7, 1, '5159c9270640af85', 1798608865708, 'driver_started', '{"retry_for_ms":3600000,"token":"520349632f5145f3"}', 2161850931);
INSERT INTO turnfold_events VALUES (1, 8, 1, 'f291c39a0cfdc862', 1798608865712, 'input_guarded', '{"epoch":7,"guarded":{},"queued":6}', 278966943);
INSERT INTO turnfold_events VALUES (1, 9, 1, 'c5793a6368458059', 1798608865712, 'turn_started', '{"epoch":7}', 1333603348);
INSERT INTO turnfold_events VALUES (1, 10, 1, 'c6ffa27774f3613c', 1798608865718, 'model_replied', '{"epoch":7,"basis":9,"streamed":true,"took_ms":3,"message":{"role":"assistant","parts":[{"type":"text","text":"Hello."}]},"usage":{"input_tokens":402,"output_tokens":2}}', 2292686940);
INSERT INTO turnfold_events VALUES (1, 11, 1, '847206207eece8d8', 1798608865718, 'turn_ended', '{"epoch":7,"turn":1}', 1107520937);
INSERT INTO turnfold_events VALUES (2, 1, 1, '6ba4fc363f0ed660', 1798608865735, 'opened', '{"user_id":"ann","owner":"shop"}', 2740540162);
INSERT INTO turnfold_events VALUES (2, 2, 1, 'f59a07dfa9b7afbe', 1798608865735, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 470524727);
INSERT INTO turnfold_events VALUES (2, 3, 1, '6f89046e8c3d1908', 1798608865743, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"The vase from Zürich came broken"},{"type":"image","data":{"sha256":"9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964","size":264},"media_type":"image/png"}]},"guarded":{"by":"shop@36bec92c6b930b1c"}}', 3030450073);
INSERT INTO turnfold_events VALUES (2, 4, 1, '6c27ebfbf67e2dc0', 1798608865755, 'driver_started', '{"token":"36bec92c6b930b1c"}', 943112837);
INSERT INTO turnfold_events VALUES (2, 5, 1, 'cb8026f286f3d3df', 1798608865755, 'turn_started', '{"epoch":4}', 3985385098);
INSERT INTO turnfold_events VALUES (2, 6, 1, '643f9e570c4fb2e5', 1798608865759, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"refund","arguments":"{\"order\":7}"}]},"usage":{"input_tokens":1407,"output_tokens":5}}', 1993866097);
INSERT INTO turnfold_events VALUES (2, 7, 1, '5413364cad23cfaa', 1798608865764, 'call_screened', '{"epoch":4,"call_id":"call_1","needs_approval":true,"checked":"{\"order\":7}"}', 2920984645);
INSERT INTO turnfold_events VALUES (3, 1, 1, '98ca347dc82ebdfa', 1798608865780, 'opened', '{"user_id":"ann","owner":"assistant#5d91739ef475ec25"}', 1800903575);
INSERT INTO turnfold_events VALUES (3, 2, 1, 'dd2d8787e3bb43f5', 1798608865780, 'configured', '{"config":{"tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 2608681243);
INSERT INTO turnfold_events VALUES (3, 4, 1, '1c6b9d28a0fc3d69', 1798608865787, 'driver_started', '{"token":"b68b0e28d728611d"}', 1916606364);
INSERT INTO turnfold_events VALUES (3, 5, 1, 'fcef693ed73310e3', 1798608865787, 'turn_started', '{"epoch":4}', 1634786199);
INSERT INTO turnfold_events VALUES (3, 6, 1, 'f19b09ebe89d28ab', 1798608865791, 'model_replied', '{"epoch":4,"basis":5,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"remember_fact","arguments":"{\"text\":\"Ann likes cafés\"}"}]},"usage":{"input_tokens":402,"output_tokens":10}}', 1493769205);
INSERT INTO turnfold_events VALUES (3, 7, 1, '906ff31870ed95e6', 1798608865791, 'tool_started', '{"epoch":4,"call_id":"call_1"}', 3120414508);
INSERT INTO turnfold_events VALUES (3, 8, 1, 'b07754502dbdc2c1', 1798608865807, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_1","content":"Remembered."}}', 2557299318);
INSERT INTO turnfold_events VALUES (3, 9, 1, '13c03b49e85f808e', 1798608865810, 'model_replied', '{"epoch":4,"basis":8,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_2","name":"search_messages","arguments":"{\"query\":\"card\"}"}]},"usage":{"input_tokens":435,"output_tokens":8}}', 742257304);
INSERT INTO turnfold_events VALUES (3, 10, 1, 'c61cf6a7051956cd', 1798608865810, 'tool_started', '{"epoch":4,"call_id":"call_2"}', 515975432);
INSERT INTO turnfold_events VALUES (3, 11, 1, '807e9dbcc243d650', 1798608865833, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_2","content":"No messages found."}}', 1614848001);
INSERT INTO turnfold_events VALUES (3, 12, 1, '7c0f180f771372b6', 1798608865836, 'model_replied', '{"epoch":4,"basis":11,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Noted."}]},"usage":{"input_tokens":467,"output_tokens":2}}', 3949571633);
INSERT INTO turnfold_events VALUES (3, 13, 1, 'a62f7787f5cc2aed', 1798608865836, 'turn_ended', '{"epoch":4,"turn":1}', 2471734223);
INSERT INTO turnfold_events VALUES (4, 1, 1, '022339efa0f3f8aa', 1798608865856, 'opened', '{"user_id":"ann","owner":"shop"}', 3867385564);
INSERT INTO turnfold_events VALUES (4, 2, 1, '691415da109edbe3', 1798608865856, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 3668140501);
INSERT INTO turnfold_events VALUES (4, 3, 1, '8fc0cc5aea519233', 1798608865859, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"One"},{"type":"image","data":{"sha256":"9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964","size":264},"media_type":"image/png"}]},"key":"one","guarded":{"by":"shop@9aa6ddc1ffc54ee8"}}', 1694104131);
INSERT INTO turnfold_events VALUES (4, 4, 1, 'c17429a6def8650a', 1798608865868, 'driver_started', '{"token":"9aa6ddc1ffc54ee8"}', 1619014485);
INSERT INTO turnfold_events VALUES (4, 5, 1, 'd1ec937de1a8efc6', 1798608865868, 'turn_started', '{"epoch":4}', 3278216284);
INSERT INTO turnfold_events VALUES (4, 6, 1, 'c3ee29d6a2518e32', 1798608865872, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"First."}]},"usage":{"input_tokens":1400,"output_tokens":2}}', 997839274);
INSERT INTO turnfold_events VALUES (4, 7, 1, '37f4ae9ecf18de98', 1798608865872, 'turn_ended', '{"epoch":4,"turn":1}', 1777033979);
INSERT INTO turnfold_events VALUES (4, 8, 1, '9c643d5c018be860', 1798608865879, 'value_set', '{"scope":"state","key":"number","json":"0"}', 2769828981);
INSERT INTO turnfold_events VALUES (4, 9, 1, '5be18cbd3935af0c', 1798608865880, 'value_set', '{"scope":"state","key":"number","json":"1"}', 1872929448);
INSERT INTO turnfold_events VALUES (4, 10, 1, 'ef196178f1061e26', 1798608865886, 'value_set', '{"scope":"state","key":"number","json":"2"}', 3513784299);
INSERT INTO turnfold_events VALUES (4, 11, 1, 'dc6296ec42e3abb1', 1798608865889, 'value_set', '{"scope":"state","key":"number","json":"3"}', 3421912702);
INSERT INTO turnfold_events VALUES (4, 12, 1, 'c69e059bdeae507c', 1798608865892, 'value_set', '{"scope":"state","key":"number","json":"4"}', 571365106);
INSERT INTO turnfold_events VALUES (4, 13, 1, '552d0c5007b6c554', 1798608865893, 'value_set', '{"scope":"state","key":"number","json":"5"}', 3158816999);
INSERT INTO turnfold_events VALUES (4, 14, 1, '9c55d3ad29f32c3e', 1798608865899, 'value_set', '{"scope":"state","key":"number","json":"6"}', 2741490784);
INSERT INTO turnfold_events VALUES (4, 15, 1, '7d3d35256f97de9a', 1798608865900, 'value_set', '{"scope":"state","key":"number","json":"7"}', 3096327851);
INSERT INTO turnfold_events VALUES (4, 16, 1, 'f9c35d35c7a5ebdb', 1798608865902, 'value_set', '{"scope":"state","key":"number","json":"8"}', 3129334399);
INSERT INTO turnfold_events VALUES (4, 17, 1, '2999ba237d3f5074', 1798608865908, 'value_set', '{"scope":"state","key":"number","json":"9"}', 867191978);
INSERT INTO turnfold_events VALUES (4, 18, 1, '4bca881a8489dc7b', 1798608865911, 'value_set', '{"scope":"state","key":"number","json":"10"}', 2960100401);
INSERT INTO turnfold_events VALUES (4, 19, 1, 'c1d4f3ea2729bbfa', 1798608865914, 'value_set', '{"scope":"state","key":"number","json":"11"}', 535334344);
INSERT INTO turnfold_events VALUES (4, 20, 1, 'e68c3301d6a7ff41', 1798608865916, 'value_set', '{"scope":"state","key":"number","json":"12"}', 2580904426);
INSERT INTO turnfold_events VALUES (4, 21, 1, '3d1d4d37a845d45a', 1798608865921, 'value_set', '{"scope":"state","key":"number","json":"13"}', 2268088962);
INSERT INTO turnfold_events VALUES (4, 22, 1, 'b6896d4e5b60fd85', 1798608865923, 'value_set', '{"scope":"state","key":"number","json":"14"}', 1062231524);
INSERT INTO turnfold_events VALUES (4, 23, 1, 'a8f8cf558c9b4616', 1798608865926, 'value_set', '{"scope":"state","key":"number","json":"15"}', 1796291734);
INSERT INTO turnfold_events VALUES (4, 24, 1, '313951007b4065ac', 1798608865928, 'value_set', '{"scope":"state","key":"number","json":"16"}', 3277760770);
INSERT INTO turnfold_events VALUES (4, 25, 1, 'adfea5c994f77f00', 1798608865930, 'value_set', '{"scope":"state","key":"number","json":"17"}', 3946332039);
INSERT INTO turnfold_events VALUES (4, 26, 1, '800e4783a3ad69d9', 1798608865933, 'value_set', '{"scope":"state","key":"number","json":"18"}', 2560671386);
INSERT INTO turnfold_events VALUES (4, 27, 1, 'c9f0cb1cf6d4f547', 1798608865934, 'value_set', '{"scope":"state","key":"number","json":"19"}', 1882109868);
INSERT INTO turnfold_events VALUES (4, 28, 1, '61682a4975c9aa71', 1798608865937, 'value_set', '{"scope":"state","key":"number","json":"20"}', 4280586342);
INSERT INTO turnfold_events VALUES (4, 29, 1, '854471d9f99bec94', 1798608865939, 'value_set', '{"scope":"state","key":"number","json":"21"}', 1249827440);
INSERT INTO turnfold_events VALUES (4, 30, 1, '78640c718a8dba0e', 1798608865943, 'value_set', '{"scope":"state","key":"number","json":"22"}', 3949687091);
INSERT INTO turnfold_events VALUES (4, 31, 1, 'a84c7c8e5c69639b', 1798608865946, 'value_set', '{"scope":"state","key":"number","json":"23"}', 1459725648);
INSERT INTO turnfold_events VALUES (4, 32, 1, '9bf46cc1333c0102', 1798608865949, 'value_set', '{"scope":"state","key":"number","json":"24"}', 1883660108);
INSERT INTO turnfold_events VALUES (4, 33, 1, '43c135cc7696c81a', 1798608865951, 'value_set', '{"scope":"state","key":"number","json":"25"}', 1948346678);
INSERT INTO turnfold_events VALUES (4, 34, 1, '4ac78fc1bef3371e', 1798608865955, 'value_set', '{"scope":"state","key":"number","json":"26"}', 2468477059);
INSERT INTO turnfold_events VALUES (4, 35, 1, '3ddebab8726eeefe', 1798608865960, 'value_set', '{"scope":"state","key":"number","json":"27"}', 1896725857);
INSERT INTO turnfold_events VALUES (4, 36, 1, 'b300271f9b57f804', 1798608865964, 'value_set', '{"scope":"state","key":"number","json":"28"}', 1156146951);
INSERT INTO turnfold_events VALUES (4, 37, 1, '80c5f17c25782d8d', 1798608865966, 'value_set', '{"scope":"state","key":"number","json":"29"}', 3245598287);
INSERT INTO turnfold_events VALUES (4, 38, 1, 'd2953cc4f681fb10', 1798608865969, 'value_set', '{"scope":"state","key":"number","json":"30"}', 3159468017);
INSERT INTO turnfold_events VALUES (4, 39, 1, '14471294e218bead', 1798608865972, 'value_set', '{"scope":"state","key":"number","json":"31"}', 2398013872);
INSERT INTO turnfold_events VALUES (4, 40, 1, '140e410476b006ad', 1798608865980, 'value_set', '{"scope":"state","key":"number","json":"32"}', 3150736935);
INSERT INTO turnfold_events VALUES (4, 41, 1, '77eb30bef41722c9', 1798608865983, 'value_set', '{"scope":"state","key":"number","json":"33"}', 3943839649);
INSERT INTO turnfold_events VALUES (4, 42, 1, '9b6d5890862b3544', 1798608865986, 'value_set', '{"scope":"state","key":"number","json":"34"}', 3395576984);
INSERT INTO turnfold_events VALUES (4, 43, 1, '68bffd780b355b23', 1798608865990, 'value_set', '{"scope":"state","key":"number","json":"35"}', 3603657235);
INSERT INTO turnfold_events VALUES (4, 44, 1, '08387e0e4cd97f61', 1798608865994, 'value_set', '{"scope":"state","key":"number","json":"36"}', 2536561106);
INSERT INTO turnfold_events VALUES (4, 45, 1, 'e05b92b328ee66a9', 1798608865999, 'value_set', '{"scope":"state","key":"number","json":"37"}', 3683484984);
INSERT INTO turnfold_events VALUES (4, 46, 1, '7bead02cd9c86ea0', 1798608866001, 'value_set', '{"scope":"state","key":"number","json":"38"}', 2936724687);
INSERT INTO turnfold_events VALUES (4, 47, 1, 'a3beb29873daa32e', 1798608866007, 'value_set', '{"scope":"state","key":"number","json":"39"}', 721603752);
INSERT INTO turnfold_events VALUES (4, 48, 1, '3663e9af593312ef', 1798608866014, 'value_set', '{"scope":"state","key":"number","json":"40"}', 39373006);
INSERT INTO turnfold_events VALUES (4, 49, 1, 'f33bf4b846e571bd', 1798608866018, 'value_set', '{"scope":"state","key":"number","json":"41"}', 2541262060);
INSERT INTO turnfold_events VALUES (4, 50, 1, 'f7519bfdc0d9e1f2', 1798608866022, 'value_set', '{"scope":"state","key":"number","json":"42"}', 2906132859);
INSERT INTO turnfold_events VALUES (4, 51, 1, '5ee4a3d9b6a0e4cf', 1798608866023, 'value_set', '{"scope":"state","key":"number","json":"43"}', 1237936135);
INSERT INTO turnfold_events VALUES (4, 52, 1, '205d7757b1fdcabf', 1798608866028, 'value_set', '{"scope":"state","key":"number","json":"44"}', 2676484353);
INSERT INTO turnfold_events VALUES (4, 53, 1, '3c363a3f45e30318', 1798608866031, 'value_set', '{"scope":"state","key":"number","json":"45"}', 517435938);
INSERT INTO turnfold_events VALUES (4, 54, 1, '057f7c9eebbcfbd2', 1798608866039, 'value_set', '{"scope":"state","key":"number","json":"46"}', 1774968582);
INSERT INTO turnfold_events VALUES (4, 55, 1, 'a6b636ab8585ee70', 1798608866041, 'value_set', '{"scope":"state","key":"number","json":"47"}', 2613878288);
INSERT INTO turnfold_events VALUES (4, 56, 1, '3e9690024cad7e88', 1798608866045, 'value_set', '{"scope":"state","key":"number","json":"48"}', 3830879944);
INSERT INTO turnfold_events VALUES (4, 57, 1, '781a5818802d2508', 1798608866047, 'value_set', '{"scope":"state","key":"number","json":"49"}', 2766810192);
INSERT INTO turnfold_events VALUES (4, 58, 1, '54a695139dcff0af', 1798608866049, 'value_set', '{"scope":"state","key":"number","json":"50"}', 563057186);
INSERT INTO turnfold_events VALUES (4, 59, 1, '0541336e5ef012fd', 1798608866053, 'value_set', '{"scope":"state","key":"number","json":"51"}', 2499301);
INSERT INTO turnfold_events VALUES (4, 60, 1, '2473e39ca4fe83fe', 1798608866059, 'value_set', '{"scope":"state","key":"number","json":"52"}', 4180452782);
INSERT INTO turnfold_events VALUES (4, 61, 1, 'b864e66389a43915', 1798608866064, 'value_set', '{"scope":"state","key":"number","json":"53"}', 1827655596);
INSERT INTO turnfold_events VALUES (4, 62, 1, '50f1ef3dde17131d', 1798608866069, 'value_set', '{"scope":"state","key":"number","json":"54"}', 637979254);
INSERT INTO turnfold_events VALUES (4, 63, 1, '76f271c8d5f5856b', 1798608866074, 'value_set', '{"scope":"state","key":"number","json":"55"}', 1950228769);
INSERT INTO turnfold_events VALUES (4, 64, 1, 'b523b512dca9757d', 1798608866082, 'value_set', '{"scope":"state","key":"number","json":"56"}', 931403588);
INSERT INTO turnfold_events VALUES (4, 65, 1, 'c29216532f0e24d9', 1798608866090, 'value_set', '{"scope":"state","key":"number","json":"57"}', 3196671768);
INSERT INTO turnfold_events VALUES (4, 66, 1, 'e609aed82f66e346', 1798608866092, 'value_set', '{"scope":"state","key":"number","json":"58"}', 3252340937);
INSERT INTO turnfold_events VALUES (4, 67, 1, '3954139ba0e329b9', 1798608866098, 'value_set', '{"scope":"state","key":"number","json":"59"}', 3713885105);
INSERT INTO turnfold_events VALUES (4, 68, 1, 'afd3e3288d2527aa', 1798608866099, 'value_set', '{"scope":"state","key":"number","json":"60"}', 4062564307);
INSERT INTO turnfold_events VALUES (4, 69, 1, 'd48d58193043fef1', 1798608866103, 'value_set', '{"scope":"state","key":"number","json":"61"}', 110099374);
INSERT INTO turnfold_events VALUES (4, 70, 1, 'aaa6b75d6ba30f4e', 1798608866105, 'value_set', '{"scope":"state","key":"number","json":"62"}', 623537411);
INSERT INTO turnfold_events VALUES (4, 71, 1, '4bb7df9fde440c96', 1798608866108, 'value_set', '{"scope":"state","key":"number","json":"63"}', 3159804387);
INSERT INTO turnfold_events VALUES (4, 72, 1, '27df4d33d25e3631', 1798608866115, 'value_set', '{"scope":"state","key":"number","json":"64"}', 3697474103);
INSERT INTO turnfold_events VALUES (4, 73, 1, '0200db77c3299389', 1798608866118, 'value_set', '{"scope":"state","key":"number","json":"65"}', 2995274302);
INSERT INTO turnfold_events VALUES (4, 74, 1, '70248d0383cd3f4c', 1798608866123, 'value_set', '{"scope":"state","key":"number","json":"66"}', 1603784415);
INSERT INTO turnfold_events VALUES (4, 75, 1, 'b5b63c0a255db931', 1798608866129, 'value_set', '{"scope":"state","key":"number","json":"67"}', 2449638630);
INSERT INTO turnfold_events VALUES (4, 76, 1, '584d646c44396b60', 1798608866131, 'value_set', '{"scope":"state","key":"number","json":"68"}', 759579792);
INSERT INTO turnfold_events VALUES (4, 77, 1, 'cf82b509ce290c2e', 1798608866137, 'value_set', '{"scope":"state","key":"number","json":"69"}', 2503808986);
INSERT INTO turnfold_events VALUES (4, 78, 1, 'cf0259f888f070ef', 1798608866142, 'value_set', '{"scope":"state","key":"number","json":"70"}', 1362546746);
INSERT INTO turnfold_events VALUES (4, 79, 1, 'cfe16ec844516b3f', 1798608866148, 'value_set', '{"scope":"state","key":"number","json":"71"}', 1148301730);
INSERT INTO turnfold_events VALUES (4, 80, 1, '6bf8711001ced102', 1798608866150, 'value_set', '{"scope":"state","key":"number","json":"72"}', 1072442385);
INSERT INTO turnfold_events VALUES (4, 81, 1, 'e3a5f9a686774a20', 1798608866153, 'value_set', '{"scope":"state","key":"number","json":"73"}', 2674817274);
INSERT INTO turnfold_events VALUES (4, 82, 1, '0d10d7bd8de9aff1', 1798608866158, 'value_set', '{"scope":"state","key":"number","json":"74"}', 3591234984);
INSERT INTO turnfold_events VALUES (4, 83, 1, '834f97cfc43ad9e1', 1798608866161, 'value_set', '{"scope":"state","key":"number","json":"75"}', 908777483);
INSERT INTO turnfold_events VALUES (4, 84, 1, 'e5b9d9231bed7ea5', 1798608866164, 'value_set', '{"scope":"state","key":"number","json":"76"}', 421111296);
INSERT INTO turnfold_events VALUES (4, 85, 1, '1ad8a81b628512c2', 1798608866169, 'value_set', '{"scope":"state","key":"number","json":"77"}', 2529975446);
INSERT INTO turnfold_events VALUES (4, 86, 1, '24b610222bf9ca8d', 1798608866173, 'value_set', '{"scope":"state","key":"number","json":"78"}', 1999650083);
INSERT INTO turnfold_events VALUES (4, 87, 1, '71cb08592239235e', 1798608866178, 'value_set', '{"scope":"state","key":"number","json":"79"}', 253471983);
INSERT INTO turnfold_events VALUES (4, 88, 1, '02f17876c8c55267', 1798608866186, 'value_set', '{"scope":"state","key":"number","json":"80"}', 3335434238);
INSERT INTO turnfold_events VALUES (4, 89, 1, '7c18842e09594c38', 1798608866191, 'value_set', '{"scope":"state","key":"number","json":"81"}', 1261598610);
INSERT INTO turnfold_events VALUES (4, 90, 1, 'ccb23763dff8f505', 1798608866193, 'value_set', '{"scope":"state","key":"number","json":"82"}', 3527517526);
INSERT INTO turnfold_events VALUES (4, 91, 1, 'a10b59f837be4e4d', 1798608866204, 'value_set', '{"scope":"state","key":"number","json":"83"}', 3648164790);
INSERT INTO turnfold_events VALUES (4, 92, 1, '327d05bdedaa6ef2', 1798608866206, 'value_set', '{"scope":"state","key":"number","json":"84"}', 2824779477);
INSERT INTO turnfold_events VALUES (4, 93, 1, '57405ce79219bb25', 1798608866209, 'value_set', '{"scope":"state","key":"number","json":"85"}', 651346695);
INSERT INTO turnfold_events VALUES (4, 94, 1, '05b1b3a9cb35d779', 1798608866212, 'value_set', '{"scope":"state","key":"number","json":"86"}', 599493055);
INSERT INTO turnfold_events VALUES (4, 95, 1, '0984daa3fb78a06f', 1798608866215, 'value_set', '{"scope":"state","key":"number","json":"87"}', 1211656912);
INSERT INTO turnfold_events VALUES (4, 96, 1, 'a12f5b6db9b1edf5', 1798608866220, 'value_set', '{"scope":"state","key":"number","json":"88"}', 2844727079);
INSERT INTO turnfold_events VALUES (4, 97, 1, '2b8d6bdbdd1b79f9', 1798608866223, 'value_set', '{"scope":"state","key":"number","json":"89"}', 3002915585);
INSERT INTO turnfold_events VALUES (4, 98, 1, 'e0755b8c3f2e1835', 1798608866225, 'value_set', '{"scope":"state","key":"number","json":"90"}', 227345214);
INSERT INTO turnfold_events VALUES (4, 99, 1, '4fe756a747e9cbce', 1798608866227, 'value_set', '{"scope":"state","key":"number","json":"91"}', 1714897049);
INSERT INTO turnfold_events VALUES (4, 100, 1, 'bbe2609e9e6fb3a1', 1798608866231, 'value_set', '{"scope":"state","key":"number","json":"92"}', 2418964398);
INSERT INTO turnfold_events VALUES (4, 101, 1, 'c910781f56381456', 1798608866244, 'value_set', '{"scope":"state","key":"number","json":"93"}', 1565368697);
INSERT INTO turnfold_events VALUES (4, 102, 1, 'e366512f7910be37', 1798608866252, 'value_set', '{"scope":"state","key":"number","json":"94"}', 1048883301);
INSERT INTO turnfold_events VALUES (4, 103, 1, '8a114a3d8f70cdac', 1798608866255, 'value_set', '{"scope":"state","key":"number","json":"95"}', 764833006);
INSERT INTO turnfold_events VALUES (4, 104, 1, '6b74c35e2500cf2b', 1798608866259, 'value_set', '{"scope":"state","key":"number","json":"96"}', 1425696981);
INSERT INTO turnfold_events VALUES (4, 105, 1, '4e3a77b6657d3844', 1798608866268, 'value_set', '{"scope":"state","key":"number","json":"97"}', 3027348152);
INSERT INTO turnfold_events VALUES (4, 106, 1, '663d0dafd62eb142', 1798608866270, 'value_set', '{"scope":"state","key":"number","json":"98"}', 156377311);
INSERT INTO turnfold_events VALUES (4, 107, 1, 'fff3367ce029715b', 1798608866274, 'value_set', '{"scope":"state","key":"number","json":"99"}', 229152115);
INSERT INTO turnfold_events VALUES (4, 108, 1, '9583141a4c96f5d3', 1798608866285, 'input_scheduled', '{"message":{"role":"user","parts":[{"type":"text","text":"Later"}]},"due_at":4102444800000,"guarded":{"by":"shop@9aa6ddc1ffc54ee8"}}', 3347869542);
INSERT INTO turnfold_events VALUES (5, 1, 1, 'c6eb11938e155e27', 1798608866291, 'group_topic_set', '{"topic":"shopping"}', 2594256740);
INSERT INTO turnfold_events VALUES (5, 2, 1, '7d6ae4a9eb211d27', 1798608866291, 'group_line_added', '{"speaker":"Host","text":"What do we need?"}', 1512208096);
INSERT INTO turnfold_events VALUES (3, 14, 1, 'cbd14e4319a95c26', 1798608866333, 'redacted', '{"texts":1}', 1674005556);
INSERT INTO turnfold_events VALUES (3, 3, 1, 'e62e2fdea877cc5c', 1798608865785, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"I love cafés"}]},"guarded":{"by":"assistant@b68b0e28d728611d"}}', 1366586744);
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (1, 1, '''hello'' ''mind'' ''never''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (2, 2, '''_b83f5893edae0b6a25c54d12c967a20d'' ''broken'' ''came'' ''from'' ''the'' ''vase'' ''zurich''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (3, 3, '''_657377dcfd6cc1b218eb7518a7348b38'' ''_a4c8d2e7294cc09ea30151a211645548'' ''cafes'' ''i'' ''love'' ''noted''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (4, 4, '''first'' ''one''');
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (1, 'guarded', 'conversation', 'ann', 11, 1798608865619, 1798608865718, 11, 11, 'idle', false, NULL, 'shop', 'shop', 11, 5);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (2, 'approval', 'conversation', 'ann', 7, 1798608865735, 1798608865764, 7, 7, 'awaiting_approval', false, NULL, 'shop', 'shop', 7, 0);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (3, 'unnamed', 'conversation', 'ann', 14, 1798608865780, 1798608866333, 0, 14, 'idle', false, NULL, 'assistant#5d91739ef475ec25', 'assistant', 14, 14);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (4, 'long', 'conversation', 'ann', 108, 1798608865856, 1798608866285, 0, 108, 'idle', false, 4102444800000, 'shop', 'shop', 108, 0);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (5, 'group', 'group', NULL, 2, 1798608866291, 1798608866291, 0, 2, 'idle', false, NULL, '#no-worker', '#no-worker', 2, 0);
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (1, 'user:ann', 'fact', 'unnamed', 'ann', 'entity', 'Ann likes cafés', 1798608865795, '873f94ee0ebb58de87d95938d81e1a6a', '''ann'':1 ''cafe'':3 ''like'':2', '');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (2, 'user:ann', 'message', 'guarded', 'ann', 'user', 'Never mind', 1798608865696, '264821101f609325ec2f8dc6ea57914d', '''mind'':2 ''never'':1', '');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (3, 'user:ann', 'message', 'guarded', 'ann', 'assistant', 'Hello.', 1798608865718, 'f191244c26c119941c876e85f36afa17', '''hello'':1', '');
INSERT INTO turnfold_servers VALUES ('shop', 'instructions '''', tools [''refund'', ''remember_fact'', ''recall_facts'', ''search_messages'', ''recent_messages'']', true, 1798608865664);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'bf68cef26ac295561da62266c792df44', '\x7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383630383836353836382c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383630383836353837322c22736571223a377d7d', 2362673683);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'd6eb66cc1248071824f2e1209b504d1d', '\x31', 3855278512);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'da46afe94f70e11d36d68da3394997c6', '\x33', 1602391300);
INSERT INTO turnfold_snapshots VALUES (4, '0.3.0', 100, 'bbe2609e9e6fb3a1', 540891186, '\x7b22736571223a3130302c226174223a313739383630383836363233312c2265706f6368223a342c22647269766572223a7b22746f6b656e223a2239616136646463316666633534656538227d2c227365747570223a7b22757365725f6964223a22616e6e222c226f776e6572223a2273686f70222c227465616d223a5b2273686f70225d2c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22636f6d70616374696f6e223a7b226d61785f746f6b656e73223a35303030302c226b6565705f726563656e74223a322c2277697468696e5f7475726e223a747275652c226f6e6c795f6f6e5f6f766572666c6f77223a747275657d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39327d227d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383630383836353836382c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383630383836353837322c22736571223a377d7d2c227475726e735f626567756e223a312c22686973746f7279223a7b226974656d73223a5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224f6e65227d2c7b2274797065223a22696d616765222c2264617461223a7b22736861323536223a2239643063333865376161666530363263336136646663353631653432373731656339393764393335396262336434313761633437373561333033323932393634222c2273697a65223a3236347d2c226d656469615f74797065223a22696d6167652f706e67227d5d7d2c7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d5d2c226c656e677468223a322c227475726e5f737461727473223a5b305d2c22707265666978223a7b226564697465645f736571223a3130302c227369676e65645f66726f6d223a327d2c226163636570746564223a322c226861735f6265656e5f6163636570746564223a747275652c2273697a65223a343030392c22657374696d6174655f6572726f72223a3339397d2c226a6f6273223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383630383836353835367d2c22736e617073686f745f736571223a3130307d');
INSERT INTO turnfold_version VALUES (3);
SELECT pg_catalog.setval('turnfold_log_words_key_seq', 4, true);
SELECT pg_catalog.setval('turnfold_logs_key_seq', 5, true);
SELECT pg_catalog.setval('turnfold_memories_key_seq', 3, true);
ALTER TABLE ONLY turnfold_attachment_uses
    ADD CONSTRAINT turnfold_attachment_uses_pkey PRIMARY KEY (log, seq, digest);
ALTER TABLE ONLY turnfold_attachments
    ADD CONSTRAINT turnfold_attachments_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY turnfold_bookmarks
    ADD CONSTRAINT turnfold_bookmarks_pkey PRIMARY KEY (log, reader);
ALTER TABLE ONLY turnfold_events
    ADD CONSTRAINT turnfold_events_pkey PRIMARY KEY (log, seq);
ALTER TABLE ONLY turnfold_live
    ADD CONSTRAINT turnfold_live_pkey PRIMARY KEY (id, name, start);
ALTER TABLE ONLY turnfold_log_words
    ADD CONSTRAINT turnfold_log_words_pkey PRIMARY KEY (key);
ALTER TABLE ONLY turnfold_logs
    ADD CONSTRAINT turnfold_logs_id_key UNIQUE (id);
ALTER TABLE ONLY turnfold_logs
    ADD CONSTRAINT turnfold_logs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_conversation_id_digest_key UNIQUE (conversation_id, digest);
ALTER TABLE ONLY turnfold_memories
    ADD CONSTRAINT turnfold_memories_pkey PRIMARY KEY (key);
ALTER TABLE ONLY turnfold_servers
    ADD CONSTRAINT turnfold_servers_pkey PRIMARY KEY (identity);
ALTER TABLE ONLY turnfold_snapshot_entries
    ADD CONSTRAINT turnfold_snapshot_entries_pkey PRIMARY KEY (log, name);
ALTER TABLE ONLY turnfold_snapshots
    ADD CONSTRAINT turnfold_snapshots_pkey PRIMARY KEY (log);
ALTER TABLE ONLY turnfold_version
    ADD CONSTRAINT turnfold_version_pkey PRIMARY KEY (version);
CREATE INDEX turnfold_attachment_uses_by_digest ON turnfold_attachment_uses USING btree (digest);
CREATE INDEX turnfold_log_words_by_log ON turnfold_log_words USING btree (log);
CREATE INDEX turnfold_log_words_by_word ON turnfold_log_words USING gin (words) WITH (fastupdate=off);
CREATE INDEX turnfold_logs_by_deadline ON turnfold_logs USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX turnfold_logs_by_status ON turnfold_logs USING btree (agent, status, updated_at DESC, id);
CREATE INDEX turnfold_logs_by_user ON turnfold_logs USING btree (user_id) WHERE (user_id IS NOT NULL);
CREATE INDEX turnfold_logs_stale ON turnfold_logs USING btree (key) WHERE (status_seq < length);
CREATE INDEX turnfold_logs_unsearched ON turnfold_logs USING btree (key) WHERE (searched < length);
CREATE INDEX turnfold_logs_with_work ON turnfold_logs USING btree (updated_at) WHERE has_work;
CREATE INDEX turnfold_memories_by_scope ON turnfold_memories USING btree (scope, source, at);
CREATE INDEX turnfold_memories_by_terms ON turnfold_memories USING gin (terms);
ALTER TABLE ONLY turnfold_attachment_uses
    ADD CONSTRAINT turnfold_attachment_uses_digest_fkey FOREIGN KEY (digest) REFERENCES turnfold_attachments(digest);
ALTER TABLE ONLY turnfold_events
    ADD CONSTRAINT turnfold_events_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;
ALTER TABLE ONLY turnfold_snapshot_entries
    ADD CONSTRAINT turnfold_snapshot_entries_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;
ALTER TABLE ONLY turnfold_snapshots
    ADD CONSTRAINT turnfold_snapshots_log_fkey FOREIGN KEY (log) REFERENCES turnfold_logs(key) ON DELETE CASCADE;

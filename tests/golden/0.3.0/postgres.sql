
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
INSERT INTO turnfold_bookmarks VALUES (4, 'searched', 'One', '0.3.0', '\x7b22736571223a3130382c226174223a313739383631353930323733322c2265706f6368223a342c22746f6b656e223a2266376664386534356436666337303439222c227365747570223a7b22757365725f6964223a22616e6e222c226f776e6572223a2273686f70222c227465616d223a5b2273686f70225d2c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22636f6d70616374696f6e223a7b226d61785f746f6b656e73223a35303030302c226b6565705f726563656e74223a322c2277697468696e5f7475726e223a747275652c226f6e6c795f6f6e5f6f766572666c6f77223a747275657d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39397d227d2c2274696d657273223a5b7b22736571223a3130382c226964223a2238326263656635353661656633383832222c226174223a313739383631353930323733322c226d657373616765223a7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224c61746572227d5d7d2c226475655f6174223a343130323434343830303030302c2267756172646564223a7b226279223a2273686f704066376664386534356436666337303439227d7d5d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383631353930323239322c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383631353930323239352c22736571223a377d7d2c227475726e735f626567756e223a312c22686973746f7279223a7b2273756d6d617279223a22222c2265766963746564223a322c226c656e677468223a322c22707265666978223a7b226564697465645f736571223a3130372c227369676e65645f66726f6d223a327d2c226163636570746564223a322c226861735f6265656e5f6163636570746564223a747275657d2c226a6f6273223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383631353930323238307d2c22736e617073686f745f736571223a3130387d');
INSERT INTO turnfold_bookmarks VALUES (5, 'searched', '', '0.3.0', '\x');
INSERT INTO turnfold_events VALUES (1, 1, 1, '48659c9d3e49130d', 1798615901993, 'opened', '{"user_id":"ann","owner":"shop"}', 3641661054);
INSERT INTO turnfold_events VALUES (1, 3, 1, '3d6fc9b69b23a0ea', 1798615902076, 'driver_started', '{"token":"46c7d14ffbae62b3"}', 60510809);
INSERT INTO turnfold_events VALUES (1, 4, 1, 'eef9a9e33aa86b32', 1798615902076, 'configured', '{"epoch":3,"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 3413124353);
INSERT INTO turnfold_events VALUES (1, 5, 1, 'e50b8ad292209bc2', 1798615902084, 'input_guarded', '{"epoch":3,"guarded":{"action":"blocked","reason":"no cards"},"queued":2,"message":{"role":"user","parts":[]}}', 3708051614);
INSERT INTO turnfold_events VALUES (1, 2, 1, '80d17e99b1689f6d', 1798615902003, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"[kept out by a guard]"}]}}', 3689295425);
INSERT INTO turnfold_events VALUES (1, 6, 1, '427923d7dff7fb2f', 1798615902106, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"Never mind"}]}}', 2463747751);
INSERT INTO turnfold_events VALUES (1, 7, 1, 'b5c5fce17c3cc353', 1798615902128, 'driver_started', '{"token":"46c7d14ffbae62b3"}', 2677161416);
INSERT INTO turnfold_events VALUES (1, 8, 1, 'ec5883af1e67c7a9', 1798615902132, 'input_guarded', '{"epoch":7,"guarded":{},"queued":6}', 988438895);
INSERT INTO turnfold_events VALUES (1, 9, 1, '7c29df016b5adf8b', 1798615902132, 'turn_started', '{"epoch":7}', 2853513428);
INSERT INTO turnfold_events VALUES (1, 10, 1, '5003900412e84300', 1798615902138, 'model_replied', '{"epoch":7,"basis":9,"streamed":true,"message":{"role":"assistant","parts":[{"type":"text","text":"Hello."}]},"usage":{"input_tokens":402,"output_tokens":2}}', 1992304481);
INSERT INTO turnfold_events VALUES (1, 11, 1, '0cb2dc7b672a11fa', 1798615902138, 'turn_ended', '{"epoch":7,"turn":1}', 3038295058);
INSERT INTO turnfold_events VALUES (2, 1, 1, '35a22dcddc06be80', 1798615902155, 'opened', '{"user_id":"ann","owner":"shop"}', 3423506431);
INSERT INTO turnfold_events VALUES (2, 2, 1, '4185428fbeef73b0', 1798615902155, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 1639758981);
INSERT INTO turnfold_events VALUES (2, 3, 1, 'cb849aa6684e0572', 1798615902159, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"The vase from Zürich came broken"},{"type":"image","data":{"sha256":"9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964","size":264},"media_type":"image/png"}]},"guarded":{"by":"shop@04f0eb29b29c99ed"}}', 1086385337);
INSERT INTO turnfold_events VALUES (2, 4, 1, '385b34a6df95ddf2', 1798615902166, 'driver_started', '{"token":"04f0eb29b29c99ed"}', 39740044);
INSERT INTO turnfold_events VALUES (2, 5, 1, 'f1aa3840a7cccef1', 1798615902166, 'turn_started', '{"epoch":4}', 3609128653);
INSERT INTO turnfold_events VALUES (2, 6, 1, '75d42db3d51fbdda', 1798615902171, 'model_replied', '{"epoch":4,"basis":5,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"refund","arguments":"{\"order\":7}"}]},"usage":{"input_tokens":1407,"output_tokens":5}}', 1559547474);
INSERT INTO turnfold_events VALUES (2, 7, 1, '54963f693c57689c', 1798615902177, 'call_screened', '{"epoch":4,"call_id":"call_1","needs_approval":true,"checked":"{\"order\":7}"}', 3530832089);
INSERT INTO turnfold_events VALUES (3, 1, 1, 'da2309c8e94425b5', 1798615902196, 'opened', '{"user_id":"ann","owner":"assistant#5d91739ef475ec25"}', 3594044373);
INSERT INTO turnfold_events VALUES (3, 2, 1, '1b25db155502f128', 1798615902196, 'configured', '{"config":{"tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 4277449012);
INSERT INTO turnfold_events VALUES (3, 4, 1, '6a215be6fda6019d', 1798615902207, 'driver_started', '{"token":"a67f1ce84f673e6d"}', 1403281778);
INSERT INTO turnfold_events VALUES (3, 5, 1, '9be6397426983bf6', 1798615902207, 'turn_started', '{"epoch":4}', 1836943745);
INSERT INTO turnfold_events VALUES (3, 6, 1, 'fe92000b2f4e54cf', 1798615902214, 'model_replied', '{"epoch":4,"basis":5,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"remember_fact","arguments":"{\"text\":\"Ann likes cafés\"}"}]},"usage":{"input_tokens":402,"output_tokens":10}}', 2380130340);
INSERT INTO turnfold_events VALUES (3, 7, 1, 'dd0e9253198c4c05', 1798615902214, 'tool_started', '{"epoch":4,"call_id":"call_1"}', 2641477282);
INSERT INTO turnfold_events VALUES (3, 8, 1, '30dccb557c911373', 1798615902221, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_1","content":"Remembered."}}', 2949444521);
INSERT INTO turnfold_events VALUES (3, 9, 1, 'a12987b8c119db2f', 1798615902227, 'model_replied', '{"epoch":4,"basis":8,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_2","name":"search_messages","arguments":"{\"query\":\"card\"}"}]},"usage":{"input_tokens":435,"output_tokens":8}}', 725043401);
INSERT INTO turnfold_events VALUES (3, 10, 1, '8c7c6017a9405416', 1798615902227, 'tool_started', '{"epoch":4,"call_id":"call_2"}', 267264759);
INSERT INTO turnfold_events VALUES (3, 11, 1, 'ff8ef05b5ae5d938', 1798615902253, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_2","content":"No messages found."}}', 849072323);
INSERT INTO turnfold_events VALUES (4, 47, 1, 'ccb9153ea437ac81', 1798615902478, 'value_set', '{"scope":"state","key":"number","json":"39"}', 56876973);
INSERT INTO turnfold_events VALUES (3, 12, 1, '35da6e5bd089e1f6', 1798615902257, 'model_replied', '{"epoch":4,"basis":11,"message":{"role":"assistant","parts":[{"type":"text","text":"Noted."}]},"usage":{"input_tokens":467,"output_tokens":2}}', 2524398334);
INSERT INTO turnfold_events VALUES (3, 13, 1, '796d2b5fa1f33481', 1798615902257, 'turn_ended', '{"epoch":4,"turn":1}', 4097482148);
INSERT INTO turnfold_events VALUES (4, 1, 1, '33477adba819d630', 1798615902280, 'opened', '{"user_id":"ann","owner":"shop"}', 726177007);
INSERT INTO turnfold_events VALUES (4, 2, 1, 'ae094656dfc26ebb', 1798615902280, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 1149916314);
INSERT INTO turnfold_events VALUES (4, 3, 1, '72ec0cbe874e47a3', 1798615902283, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"One"},{"type":"image","data":{"sha256":"9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964","size":264},"media_type":"image/png"}]},"key":"one","guarded":{"by":"shop@f7fd8e45d6fc7049"}}', 3042155642);
INSERT INTO turnfold_events VALUES (4, 4, 1, '9e1b0f80d8b66a75', 1798615902292, 'driver_started', '{"token":"f7fd8e45d6fc7049"}', 108178587);
INSERT INTO turnfold_events VALUES (4, 5, 1, '6f80836e2c34b86e', 1798615902292, 'turn_started', '{"epoch":4}', 1556060956);
INSERT INTO turnfold_events VALUES (4, 6, 1, '55c74ab6fb73ab37', 1798615902295, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"First."}]},"usage":{"input_tokens":1400,"output_tokens":2}}', 4218587972);
INSERT INTO turnfold_events VALUES (4, 7, 1, 'a1eb9c8d6df08ac4', 1798615902295, 'turn_ended', '{"epoch":4,"turn":1}', 1635416007);
INSERT INTO turnfold_events VALUES (4, 8, 1, '32b999147e716147', 1798615902304, 'value_set', '{"scope":"state","key":"number","json":"0"}', 2934812250);
INSERT INTO turnfold_events VALUES (4, 9, 1, '13a0260032ee6003', 1798615902305, 'value_set', '{"scope":"state","key":"number","json":"1"}', 3081350591);
INSERT INTO turnfold_events VALUES (4, 10, 1, '687edf2af419ab2e', 1798615902307, 'value_set', '{"scope":"state","key":"number","json":"2"}', 3249357578);
INSERT INTO turnfold_events VALUES (4, 11, 1, '1727543c3d1fc939', 1798615902311, 'value_set', '{"scope":"state","key":"number","json":"3"}', 4137936711);
INSERT INTO turnfold_events VALUES (4, 12, 1, '8bf5d2215663d3d4', 1798615902314, 'value_set', '{"scope":"state","key":"number","json":"4"}', 3215188239);
INSERT INTO turnfold_events VALUES (4, 13, 1, '95bea80e54d4bbfd', 1798615902319, 'value_set', '{"scope":"state","key":"number","json":"5"}', 128019815);
INSERT INTO turnfold_events VALUES (4, 14, 1, '99cc0cef8cb43682', 1798615902321, 'value_set', '{"scope":"state","key":"number","json":"6"}', 1170254204);
INSERT INTO turnfold_events VALUES (4, 15, 1, '7dbfa4297df05b3c', 1798615902323, 'value_set', '{"scope":"state","key":"number","json":"7"}', 3546268390);
INSERT INTO turnfold_events VALUES (4, 16, 1, 'c407d4e429be0c5c', 1798615902327, 'value_set', '{"scope":"state","key":"number","json":"8"}', 310274231);
INSERT INTO turnfold_events VALUES (4, 17, 1, 'b1b6ff833068910e', 1798615902330, 'value_set', '{"scope":"state","key":"number","json":"9"}', 3552447715);
INSERT INTO turnfold_events VALUES (4, 18, 1, '9d57fd5883c00895', 1798615902333, 'value_set', '{"scope":"state","key":"number","json":"10"}', 3011734780);
INSERT INTO turnfold_events VALUES (4, 19, 1, '760db0997a6bb67b', 1798615902338, 'value_set', '{"scope":"state","key":"number","json":"11"}', 2772749615);
INSERT INTO turnfold_events VALUES (4, 20, 1, '3b0809e9c0b3fe3e', 1798615902341, 'value_set', '{"scope":"state","key":"number","json":"12"}', 3856412810);
INSERT INTO turnfold_events VALUES (4, 21, 1, 'b450ee7615dd042e', 1798615902343, 'value_set', '{"scope":"state","key":"number","json":"13"}', 4084139044);
INSERT INTO turnfold_events VALUES (4, 22, 1, '98573b219f6d2ee6', 1798615902349, 'value_set', '{"scope":"state","key":"number","json":"14"}', 1739251646);
INSERT INTO turnfold_events VALUES (4, 23, 1, '0a75566874ef2789', 1798615902352, 'value_set', '{"scope":"state","key":"number","json":"15"}', 571484186);
INSERT INTO turnfold_events VALUES (4, 24, 1, '9235860f7178e977', 1798615902354, 'value_set', '{"scope":"state","key":"number","json":"16"}', 3393141076);
INSERT INTO turnfold_events VALUES (4, 25, 1, '8c13d051c20e1b94', 1798615902367, 'value_set', '{"scope":"state","key":"number","json":"17"}', 3350559615);
INSERT INTO turnfold_events VALUES (4, 26, 1, '67bb738a731811e0', 1798615902375, 'value_set', '{"scope":"state","key":"number","json":"18"}', 1623647020);
INSERT INTO turnfold_events VALUES (4, 27, 1, 'cf885ceea48c701b', 1798615902383, 'value_set', '{"scope":"state","key":"number","json":"19"}', 3404837299);
INSERT INTO turnfold_events VALUES (4, 28, 1, '487a7e746a261466', 1798615902387, 'value_set', '{"scope":"state","key":"number","json":"20"}', 4062870822);
INSERT INTO turnfold_events VALUES (4, 29, 1, '7634eab0e525bc3d', 1798615902391, 'value_set', '{"scope":"state","key":"number","json":"21"}', 3619919808);
INSERT INTO turnfold_events VALUES (4, 30, 1, '3e86b737c4829243', 1798615902395, 'value_set', '{"scope":"state","key":"number","json":"22"}', 3946629629);
INSERT INTO turnfold_events VALUES (4, 31, 1, 'e2eded820e4f707a', 1798615902405, 'value_set', '{"scope":"state","key":"number","json":"23"}', 3618746336);
INSERT INTO turnfold_events VALUES (4, 32, 1, '7623fca3cc62853f', 1798615902412, 'value_set', '{"scope":"state","key":"number","json":"24"}', 4245166753);
INSERT INTO turnfold_events VALUES (4, 33, 1, '13ed9e825ce1055d', 1798615902418, 'value_set', '{"scope":"state","key":"number","json":"25"}', 4044743707);
INSERT INTO turnfold_events VALUES (4, 34, 1, '0c79590c617c92d1', 1798615902423, 'value_set', '{"scope":"state","key":"number","json":"26"}', 3172600342);
INSERT INTO turnfold_events VALUES (4, 35, 1, 'dfc07dc7ca3baa88', 1798615902427, 'value_set', '{"scope":"state","key":"number","json":"27"}', 3351538859);
INSERT INTO turnfold_events VALUES (4, 36, 1, '95a80aaf7727476d', 1798615902430, 'value_set', '{"scope":"state","key":"number","json":"28"}', 122111687);
INSERT INTO turnfold_events VALUES (4, 37, 1, 'e0e79d559dac4a80', 1798615902433, 'value_set', '{"scope":"state","key":"number","json":"29"}', 3184218448);
INSERT INTO turnfold_events VALUES (4, 38, 1, '29e41846446a5b7d', 1798615902439, 'value_set', '{"scope":"state","key":"number","json":"30"}', 1129732538);
INSERT INTO turnfold_events VALUES (4, 39, 1, 'a083ad7244902345', 1798615902443, 'value_set', '{"scope":"state","key":"number","json":"31"}', 295921767);
INSERT INTO turnfold_events VALUES (4, 40, 1, 'cd30b1ef73af743f', 1798615902451, 'value_set', '{"scope":"state","key":"number","json":"32"}', 1624974972);
INSERT INTO turnfold_events VALUES (4, 41, 1, 'b018eebecd9f83bf', 1798615902455, 'value_set', '{"scope":"state","key":"number","json":"33"}', 2860624703);
INSERT INTO turnfold_events VALUES (4, 42, 1, '1a9e38c111639563', 1798615902459, 'value_set', '{"scope":"state","key":"number","json":"34"}', 1047943907);
INSERT INTO turnfold_events VALUES (4, 43, 1, '7ca2e4bae0c6672b', 1798615902463, 'value_set', '{"scope":"state","key":"number","json":"35"}', 1761772093);
INSERT INTO turnfold_events VALUES (4, 44, 1, '07ad6ed02fc43f32', 1798615902467, 'value_set', '{"scope":"state","key":"number","json":"36"}', 2400545423);
INSERT INTO turnfold_events VALUES (4, 45, 1, '7b93602c5686ce03', 1798615902471, 'value_set', '{"scope":"state","key":"number","json":"37"}', 1449323798);
INSERT INTO turnfold_events VALUES (4, 46, 1, 'caa665a652c2a056', 1798615902475, 'value_set', '{"scope":"state","key":"number","json":"38"}', 756724504);
INSERT INTO turnfold_events VALUES (4, 48, 1, 'b1f2e18d4e075a57', 1798615902480, 'value_set', '{"scope":"state","key":"number","json":"40"}', 1361516305);
INSERT INTO turnfold_events VALUES (4, 49, 1, '18dab8f194935ad0', 1798615902483, 'value_set', '{"scope":"state","key":"number","json":"41"}', 43916090);
INSERT INTO turnfold_events VALUES (4, 50, 1, '779beb9f86ba2eb2', 1798615902487, 'value_set', '{"scope":"state","key":"number","json":"42"}', 3297013721);
INSERT INTO turnfold_events VALUES (4, 51, 1, '7c00d090ba8ed2d5', 1798615902491, 'value_set', '{"scope":"state","key":"number","json":"43"}', 3860685611);
INSERT INTO turnfold_events VALUES (4, 52, 1, 'a7ef4591d7128d52', 1798615902495, 'value_set', '{"scope":"state","key":"number","json":"44"}', 3431571292);
INSERT INTO turnfold_events VALUES (4, 53, 1, '8e4688f1b07039d7', 1798615902499, 'value_set', '{"scope":"state","key":"number","json":"45"}', 348933871);
INSERT INTO turnfold_events VALUES (4, 54, 1, '2e9718ed55f210dd', 1798615902502, 'value_set', '{"scope":"state","key":"number","json":"46"}', 1773148508);
INSERT INTO turnfold_events VALUES (4, 55, 1, '221e70c7ffeb53b2', 1798615902507, 'value_set', '{"scope":"state","key":"number","json":"47"}', 3413707901);
INSERT INTO turnfold_events VALUES (4, 56, 1, '07a1742b24843429', 1798615902515, 'value_set', '{"scope":"state","key":"number","json":"48"}', 1626630872);
INSERT INTO turnfold_events VALUES (4, 57, 1, 'e7b329aea550fbe7', 1798615902518, 'value_set', '{"scope":"state","key":"number","json":"49"}', 2426022601);
INSERT INTO turnfold_events VALUES (4, 58, 1, '33b2970e3967f119', 1798615902524, 'value_set', '{"scope":"state","key":"number","json":"50"}', 1056009033);
INSERT INTO turnfold_events VALUES (4, 59, 1, '8fc18ac7c0d83e81', 1798615902527, 'value_set', '{"scope":"state","key":"number","json":"51"}', 3403309441);
INSERT INTO turnfold_events VALUES (4, 60, 1, '11f54aedf9046868', 1798615902530, 'value_set', '{"scope":"state","key":"number","json":"52"}', 733409546);
INSERT INTO turnfold_events VALUES (4, 61, 1, 'f8c061fa01f91656', 1798615902533, 'value_set', '{"scope":"state","key":"number","json":"53"}', 598235345);
INSERT INTO turnfold_events VALUES (4, 62, 1, 'd5cfdd2e993283a5', 1798615902535, 'value_set', '{"scope":"state","key":"number","json":"54"}', 934245326);
INSERT INTO turnfold_events VALUES (4, 63, 1, '595f730e22dd0188', 1798615902538, 'value_set', '{"scope":"state","key":"number","json":"55"}', 1427210869);
INSERT INTO turnfold_events VALUES (4, 64, 1, 'd69c889c8af3cc11', 1798615902544, 'value_set', '{"scope":"state","key":"number","json":"56"}', 2075035973);
INSERT INTO turnfold_events VALUES (4, 65, 1, '7cb96abf4a1d420a', 1798615902551, 'value_set', '{"scope":"state","key":"number","json":"57"}', 3543780748);
INSERT INTO turnfold_events VALUES (4, 66, 1, 'a0f11c244f11f5fe', 1798615902555, 'value_set', '{"scope":"state","key":"number","json":"58"}', 3722475986);
INSERT INTO turnfold_events VALUES (4, 67, 1, 'f4cc42fdf3cd8221', 1798615902559, 'value_set', '{"scope":"state","key":"number","json":"59"}', 2635511728);
INSERT INTO turnfold_events VALUES (4, 68, 1, '2629e8db003fc92c', 1798615902563, 'value_set', '{"scope":"state","key":"number","json":"60"}', 1935683110);
INSERT INTO turnfold_events VALUES (4, 69, 1, 'b020ddb013b9792c', 1798615902567, 'value_set', '{"scope":"state","key":"number","json":"61"}', 2142321436);
INSERT INTO turnfold_events VALUES (4, 70, 1, '3ce6f0d2d7219e9f', 1798615902575, 'value_set', '{"scope":"state","key":"number","json":"62"}', 391062425);
INSERT INTO turnfold_events VALUES (4, 71, 1, '5ceff08a5ff99d52', 1798615902579, 'value_set', '{"scope":"state","key":"number","json":"63"}', 3570483386);
INSERT INTO turnfold_events VALUES (4, 72, 1, 'acb3e05ab15ff199', 1798615902582, 'value_set', '{"scope":"state","key":"number","json":"64"}', 1567965669);
INSERT INTO turnfold_events VALUES (4, 73, 1, '152cee15413159fd', 1798615902587, 'value_set', '{"scope":"state","key":"number","json":"65"}', 149425819);
INSERT INTO turnfold_events VALUES (4, 74, 1, 'caca798c0e39c5e2', 1798615902591, 'value_set', '{"scope":"state","key":"number","json":"66"}', 4240254600);
INSERT INTO turnfold_events VALUES (4, 75, 1, 'f536c2341772b372', 1798615902599, 'value_set', '{"scope":"state","key":"number","json":"67"}', 1424120234);
INSERT INTO turnfold_events VALUES (4, 76, 1, 'a03dd91cda827a4c', 1798615902611, 'value_set', '{"scope":"state","key":"number","json":"68"}', 2700145802);
INSERT INTO turnfold_events VALUES (4, 77, 1, 'bf43a7c31bbc2c53', 1798615902623, 'value_set', '{"scope":"state","key":"number","json":"69"}', 1506747922);
INSERT INTO turnfold_events VALUES (4, 78, 1, 'a899d3c360b27329', 1798615902627, 'value_set', '{"scope":"state","key":"number","json":"70"}', 1808548834);
INSERT INTO turnfold_events VALUES (4, 79, 1, '0b20cd1ad33dbdf2', 1798615902629, 'value_set', '{"scope":"state","key":"number","json":"71"}', 701876601);
INSERT INTO turnfold_events VALUES (4, 80, 1, 'd68745a827651301', 1798615902631, 'value_set', '{"scope":"state","key":"number","json":"72"}', 4248714307);
INSERT INTO turnfold_events VALUES (4, 81, 1, 'fbc3d85f9a16fb8e', 1798615902634, 'value_set', '{"scope":"state","key":"number","json":"73"}', 3692500855);
INSERT INTO turnfold_events VALUES (4, 82, 1, '412fd1d830acafc7', 1798615902635, 'value_set', '{"scope":"state","key":"number","json":"74"}', 3486433614);
INSERT INTO turnfold_events VALUES (4, 83, 1, '7a2298bd0f9a4dc3', 1798615902639, 'value_set', '{"scope":"state","key":"number","json":"75"}', 254975151);
INSERT INTO turnfold_events VALUES (4, 84, 1, 'a6ac88f182f3b745', 1798615902642, 'value_set', '{"scope":"state","key":"number","json":"76"}', 4081731377);
INSERT INTO turnfold_events VALUES (4, 85, 1, '380a4ca994e95e2b', 1798615902643, 'value_set', '{"scope":"state","key":"number","json":"77"}', 4293923049);
INSERT INTO turnfold_events VALUES (4, 86, 1, '81da0c4ae619d453', 1798615902645, 'value_set', '{"scope":"state","key":"number","json":"78"}', 830520872);
INSERT INTO turnfold_events VALUES (4, 87, 1, '1a03e03b6056cf25', 1798615902647, 'value_set', '{"scope":"state","key":"number","json":"79"}', 681340736);
INSERT INTO turnfold_events VALUES (4, 88, 1, '3c45f1a04ca13aae', 1798615902651, 'value_set', '{"scope":"state","key":"number","json":"80"}', 3688255136);
INSERT INTO turnfold_events VALUES (4, 89, 1, 'c0e44fb8e6d54093', 1798615902655, 'value_set', '{"scope":"state","key":"number","json":"81"}', 1927585135);
INSERT INTO turnfold_events VALUES (4, 90, 1, '35ddf9b24e788e50', 1798615902659, 'value_set', '{"scope":"state","key":"number","json":"82"}', 1621201256);
INSERT INTO turnfold_events VALUES (4, 91, 1, '64e79235eea1b468', 1798615902663, 'value_set', '{"scope":"state","key":"number","json":"83"}', 1244670783);
INSERT INTO turnfold_events VALUES (4, 92, 1, '52e968ff4fa49b05', 1798615902665, 'value_set', '{"scope":"state","key":"number","json":"84"}', 282635497);
INSERT INTO turnfold_events VALUES (4, 93, 1, '296eac6035adafc5', 1798615902667, 'value_set', '{"scope":"state","key":"number","json":"85"}', 2185989720);
INSERT INTO turnfold_events VALUES (4, 94, 1, 'a2a59bc94d4d1fc9', 1798615902668, 'value_set', '{"scope":"state","key":"number","json":"86"}', 4108111297);
INSERT INTO turnfold_events VALUES (4, 95, 1, '8de41ea2d1117740', 1798615902669, 'value_set', '{"scope":"state","key":"number","json":"87"}', 3052496774);
INSERT INTO turnfold_events VALUES (4, 96, 1, 'c9eef2ac6cd7dbde', 1798615902671, 'value_set', '{"scope":"state","key":"number","json":"88"}', 368520913);
INSERT INTO turnfold_events VALUES (4, 97, 1, '44b7fe1ac973cc50', 1798615902675, 'value_set', '{"scope":"state","key":"number","json":"89"}', 2039776922);
INSERT INTO turnfold_events VALUES (4, 98, 1, 'b58493c7d0d24229', 1798615902679, 'value_set', '{"scope":"state","key":"number","json":"90"}', 1582487473);
INSERT INTO turnfold_events VALUES (4, 99, 1, 'a0568e77612a3bc9', 1798615902681, 'value_set', '{"scope":"state","key":"number","json":"91"}', 2471448875);
INSERT INTO turnfold_events VALUES (4, 100, 1, 'df062d97f5ce4781', 1798615902683, 'value_set', '{"scope":"state","key":"number","json":"92"}', 3746484355);
INSERT INTO turnfold_events VALUES (4, 101, 1, 'ea5116ad7c42243e', 1798615902696, 'value_set', '{"scope":"state","key":"number","json":"93"}', 3003725576);
INSERT INTO turnfold_events VALUES (4, 102, 1, '1e523f5da3745ef4', 1798615902703, 'value_set', '{"scope":"state","key":"number","json":"94"}', 1884624842);
INSERT INTO turnfold_events VALUES (4, 103, 1, 'e941e14e205f4fa5', 1798615902707, 'value_set', '{"scope":"state","key":"number","json":"95"}', 2630762589);
INSERT INTO turnfold_events VALUES (4, 104, 1, 'b344da8c153e94c7', 1798615902711, 'value_set', '{"scope":"state","key":"number","json":"96"}', 4010066366);
INSERT INTO turnfold_events VALUES (4, 105, 1, '412a065a8611e495', 1798615902719, 'value_set', '{"scope":"state","key":"number","json":"97"}', 2422675767);
INSERT INTO turnfold_events VALUES (4, 106, 1, '288045f39820558e', 1798615902723, 'value_set', '{"scope":"state","key":"number","json":"98"}', 2621662801);
INSERT INTO turnfold_events VALUES (4, 107, 1, '9df98f6b7f514a97', 1798615902727, 'value_set', '{"scope":"state","key":"number","json":"99"}', 1818767574);
INSERT INTO turnfold_events VALUES (4, 108, 1, '82bcef556aef3882', 1798615902732, 'input_scheduled', '{"message":{"role":"user","parts":[{"type":"text","text":"Later"}]},"due_at":4102444800000,"guarded":{"by":"shop@f7fd8e45d6fc7049"}}', 3970861468);
INSERT INTO turnfold_events VALUES (5, 1, 1, '2c2c07e7782f582f', 1798615902735, 'group_topic_set', '{"topic":"shopping"}', 1091454996);
INSERT INTO turnfold_events VALUES (5, 2, 1, '9e95347993115ca0', 1798615902735, 'group_line_added', '{"speaker":"Host","text":"What do we need?"}', 3342416790);
INSERT INTO turnfold_events VALUES (3, 14, 1, '3317b201369d0a0f', 1798615902768, 'redacted', '{"texts":1,"inputs":[3]}', 2068975464);
INSERT INTO turnfold_events VALUES (3, 3, 1, 'af83ebb8091afdb9', 1798615902199, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"I love cafés"}]},"guarded":{"by":"assistant@a67f1ce84f673e6d"}}', 3156641876);
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (1, 1, '''hello'' ''mind'' ''never''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (2, 2, '''_b83f5893edae0b6a25c54d12c967a20d'' ''broken'' ''came'' ''from'' ''the'' ''vase'' ''zurich''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (3, 3, '''_657377dcfd6cc1b218eb7518a7348b38'' ''_a4c8d2e7294cc09ea30151a211645548'' ''cafes'' ''i'' ''love'' ''noted''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (4, 4, '''first'' ''one''');
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (1, 'guarded', 'conversation', 'ann', 11, 1798615901993, 1798615902138, 11, 11, 'idle', false, NULL, 'shop', 'shop', 11, 5);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (2, 'approval', 'conversation', 'ann', 7, 1798615902155, 1798615902177, 7, 7, 'awaiting_approval', false, NULL, 'shop', 'shop', 7, 0);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (3, 'unnamed', 'conversation', 'ann', 14, 1798615902196, 1798615902768, 0, 14, 'idle', false, NULL, 'assistant#5d91739ef475ec25', 'assistant', 14, 14);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (4, 'long', 'conversation', 'ann', 108, 1798615902280, 1798615902732, 0, 108, 'idle', false, 4102444800000, 'shop', 'shop', 108, 0);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (5, 'group', 'group', NULL, 2, 1798615902735, 1798615902735, 0, 2, 'idle', false, NULL, '#no-worker', '#no-worker', 2, 0);
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (1, 'user:ann', 'fact', 'unnamed', 'ann', 'entity', 'Ann likes cafés', 1798615902217, '873f94ee0ebb58de87d95938d81e1a6a', '''ann'':1 ''cafe'':3 ''like'':2', '');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (2, 'user:ann', 'message', 'guarded', 'ann', 'user', 'Never mind', 1798615902106, 'e49a71d8f541546781ed43053e199b07', '''mind'':2 ''never'':1', '');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (3, 'user:ann', 'message', 'guarded', 'ann', 'assistant', 'Hello.', 1798615902138, '9fb5f8decc2930e8eb982dd0873beb0d', '''hello'':1', '');
INSERT INTO turnfold_servers VALUES ('shop', 'instructions '''', tools [''refund'', ''remember_fact'', ''recall_facts'', ''search_messages'', ''recent_messages'']', true, 1798615902059);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'bf68cef26ac295561da62266c792df44', '\x7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383631353930323239322c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383631353930323239352c22736571223a377d7d', 1576431576);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'd6eb66cc1248071824f2e1209b504d1d', '\x31', 3855278512);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'da46afe94f70e11d36d68da3394997c6', '\x33', 1602391300);
INSERT INTO turnfold_snapshots VALUES (4, '0.3.0', 100, 'df062d97f5ce4781', 1671826053, '\x7b22736571223a3130302c226174223a313739383631353930323638332c2265706f6368223a342c22746f6b656e223a2266376664386534356436666337303439222c227365747570223a7b22757365725f6964223a22616e6e222c226f776e6572223a2273686f70222c227465616d223a5b2273686f70225d2c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22636f6d70616374696f6e223a7b226d61785f746f6b656e73223a35303030302c226b6565705f726563656e74223a322c2277697468696e5f7475726e223a747275652c226f6e6c795f6f6e5f6f766572666c6f77223a747275657d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39327d227d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383631353930323239322c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383631353930323239352c22736571223a377d7d2c227475726e735f626567756e223a312c22686973746f7279223a7b226974656d73223a5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224f6e65227d2c7b2274797065223a22696d616765222c2264617461223a7b22736861323536223a2239643063333865376161666530363263336136646663353631653432373731656339393764393335396262336434313761633437373561333033323932393634222c2273697a65223a3236347d2c226d656469615f74797065223a22696d6167652f706e67227d5d7d2c7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d5d2c226c656e677468223a322c227475726e5f737461727473223a5b305d2c22707265666978223a7b226564697465645f736571223a3130302c227369676e65645f66726f6d223a327d2c226163636570746564223a322c226861735f6265656e5f6163636570746564223a747275652c2273697a65223a343030392c22657374696d6174655f6572726f72223a3339397d2c226a6f6273223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383631353930323238307d2c22736e617073686f745f736571223a3130307d');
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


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
INSERT INTO turnfold_bookmarks VALUES (4, 'searched', 'One', '0.3.0', '\x7b22736571223a3130382c226174223a313739383632313934333933372c2265706f6368223a342c22746f6b656e223a2262383139616461316166383363313563222c227365747570223a7b22757365725f6964223a22616e6e222c226f776e6572223a2273686f70222c227465616d223a5b2273686f70225d2c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22636f6d70616374696f6e223a7b226d61785f746f6b656e73223a35303030302c226b6565705f726563656e74223a322c2277697468696e5f7475726e223a747275652c226f6e6c795f6f6e5f6f766572666c6f77223a747275657d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39397d227d2c2274696d657273223a5b7b22736571223a3130382c226964223a2239373634313332373339666663376338222c226174223a313739383632313934333933372c226d657373616765223a7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224c61746572227d5d7d2c226475655f6174223a343130323434343830303030302c2267756172646564223a7b226279223a2273686f704062383139616461316166383363313563227d7d5d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383632313934333437362c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383632313934333438342c22736571223a377d7d2c227475726e735f626567756e223a312c22686973746f7279223a7b2273756d6d617279223a22222c2265766963746564223a322c226c656e677468223a322c22707265666978223a7b226564697465645f736571223a3130372c227369676e65645f66726f6d223a327d2c226163636570746564223a322c226861735f6265656e5f6163636570746564223a747275657d2c226a6f6273223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383632313934333436307d2c22736e617073686f745f736571223a3130387d');
INSERT INTO turnfold_bookmarks VALUES (5, 'searched', '', '0.3.0', '\x');
INSERT INTO turnfold_events VALUES (1, 1, 1, 'f79d0eb70e6e5c5d', 1798621943196, 'opened', '{"user_id":"ann","owner":"shop"}', 747147394);
INSERT INTO turnfold_events VALUES (1, 3, 1, '4464c4eb8b013687', 1798621943244, 'driver_started', '{"token":"6d10b3820d3e1c93"}', 4245313952);
INSERT INTO turnfold_events VALUES (1, 4, 1, '96b2e3c0fe06d237', 1798621943244, 'configured', '{"epoch":3,"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 3859492327);
INSERT INTO turnfold_events VALUES (1, 5, 1, '58bcc9187589a8b9', 1798621943259, 'input_guarded', '{"epoch":3,"guarded":{"action":"blocked","reason":"no cards"},"queued":2,"message":{"role":"user","parts":[]}}', 908524414);
INSERT INTO turnfold_events VALUES (1, 2, 1, '9cc532d8101c9494', 1798621943207, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"[kept out by a guard]"}]}}', 3914176627);
INSERT INTO turnfold_events VALUES (1, 6, 1, '83aa35ef8746551b', 1798621943280, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"Never mind"}]}}', 825675357);
INSERT INTO turnfold_events VALUES (1, 7, 1, '6ffe93c8a001aa2b', 1798621943286, 'driver_started', '{"token":"6d10b3820d3e1c93"}', 1711479859);
INSERT INTO turnfold_events VALUES (1, 8, 1, 'dedcd40fc1283756', 1798621943301, 'input_guarded', '{"epoch":7,"guarded":{},"queued":6}', 1120671307);
INSERT INTO turnfold_events VALUES (1, 9, 1, 'fddd1bc6596517d3', 1798621943301, 'turn_started', '{"epoch":7}', 1763728482);
INSERT INTO turnfold_events VALUES (1, 10, 1, 'f0712dda3c57b6a9', 1798621943309, 'model_replied', '{"epoch":7,"basis":9,"streamed":true,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Hello."}]},"usage":{"input_tokens":402,"output_tokens":2}}', 1385226177);
INSERT INTO turnfold_events VALUES (1, 11, 1, 'e528a33dbcfee30d', 1798621943309, 'turn_ended', '{"epoch":7,"turn":1}', 2438533161);
INSERT INTO turnfold_events VALUES (2, 1, 1, '79973b19df689e70', 1798621943340, 'opened', '{"user_id":"ann","owner":"shop"}', 1824740559);
INSERT INTO turnfold_events VALUES (2, 2, 1, '143e4ac376a84aab', 1798621943340, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 3962021374);
INSERT INTO turnfold_events VALUES (2, 3, 1, 'c06a4a1b28ec4401', 1798621943346, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"The vase from Zürich came broken"},{"type":"image","data":{"sha256":"9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964","size":264},"media_type":"image/png"}]},"guarded":{"by":"shop@f96f76afe3443703"}}', 241699349);
INSERT INTO turnfold_events VALUES (2, 4, 1, '2f176232cfe269f0', 1798621943357, 'driver_started', '{"token":"f96f76afe3443703"}', 193326165);
INSERT INTO turnfold_events VALUES (2, 5, 1, '7ed009d2b3558716', 1798621943357, 'turn_started', '{"epoch":4}', 3244204772);
INSERT INTO turnfold_events VALUES (2, 6, 1, '2fdbbebae545426f', 1798621943364, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"refund","arguments":"{\"order\":7}"}]},"usage":{"input_tokens":1407,"output_tokens":5}}', 2442927982);
INSERT INTO turnfold_events VALUES (2, 7, 1, '81665e83ee245698', 1798621943368, 'call_screened', '{"epoch":4,"call_id":"call_1","needs_approval":true,"checked":"{\"order\":7}"}', 2965629335);
INSERT INTO turnfold_events VALUES (3, 1, 1, '6ec086def3b3e8c9', 1798621943387, 'opened', '{"user_id":"ann","owner":"assistant#5d91739ef475ec25"}', 3001481148);
INSERT INTO turnfold_events VALUES (3, 2, 1, '5840c578c4d228c8', 1798621943387, 'configured', '{"config":{"tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 2075376962);
INSERT INTO turnfold_events VALUES (3, 4, 1, '717b25ec3866ede5', 1798621943400, 'driver_started', '{"token":"5ce5adc6f89918b5"}', 3225777602);
INSERT INTO turnfold_events VALUES (3, 5, 1, '06e3fc5e1896ef06', 1798621943400, 'turn_started', '{"epoch":4}', 3077988495);
INSERT INTO turnfold_events VALUES (3, 6, 1, 'f94553fa8ff60948', 1798621943404, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"remember_fact","arguments":"{\"text\":\"Ann likes cafés\"}"}]},"usage":{"input_tokens":402,"output_tokens":10}}', 848720225);
INSERT INTO turnfold_events VALUES (3, 7, 1, '4576a366bc8401e6', 1798621943404, 'tool_started', '{"epoch":4,"call_id":"call_1"}', 2576296148);
INSERT INTO turnfold_events VALUES (3, 8, 1, '7116f9027e6299e5', 1798621943418, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_1","content":"Remembered."}}', 2498849685);
INSERT INTO turnfold_events VALUES (3, 9, 1, '8f2be9ff5e9c89f5', 1798621943423, 'model_replied', '{"epoch":4,"basis":8,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_2","name":"search_messages","arguments":"{\"query\":\"card\"}"}]},"usage":{"input_tokens":435,"output_tokens":8}}', 866969740);
INSERT INTO turnfold_events VALUES (3, 10, 1, 'df36ac922956eb20', 1798621943423, 'tool_started', '{"epoch":4,"call_id":"call_2"}', 3947238386);
INSERT INTO turnfold_events VALUES (3, 11, 1, '11a15e2c7c7deaa1', 1798621943443, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_2","content":"No messages found."}}', 3731617514);
INSERT INTO turnfold_events VALUES (4, 47, 1, 'e3427e09f6104314', 1798621943643, 'value_set', '{"scope":"state","key":"number","json":"39"}', 2052923976);
INSERT INTO turnfold_events VALUES (3, 12, 1, 'da56736002066866', 1798621943446, 'model_replied', '{"epoch":4,"basis":11,"message":{"role":"assistant","parts":[{"type":"text","text":"Noted."}]},"usage":{"input_tokens":467,"output_tokens":2}}', 3577494147);
INSERT INTO turnfold_events VALUES (3, 13, 1, 'b979df5687496734', 1798621943446, 'turn_ended', '{"epoch":4,"turn":1}', 4111729739);
INSERT INTO turnfold_events VALUES (4, 1, 1, '33044660d6f6d560', 1798621943460, 'opened', '{"user_id":"ann","owner":"shop"}', 1622108870);
INSERT INTO turnfold_events VALUES (4, 2, 1, '17a43a4b27451324', 1798621943460, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"compaction":{"max_tokens":50000,"keep_recent":2,"within_turn":true,"only_on_overflow":true},"guards":["input"]}}', 1715636920);
INSERT INTO turnfold_events VALUES (4, 3, 1, '0ac78f51e82301a5', 1798621943464, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"One"},{"type":"image","data":{"sha256":"9d0c38e7aafe062c3a6dfc561e42771ec997d9359bb3d417ac4775a303292964","size":264},"media_type":"image/png"}]},"key":"one","guarded":{"by":"shop@b819ada1af83c15c"}}', 2352760394);
INSERT INTO turnfold_events VALUES (4, 4, 1, '5827da0ccddcbdd2', 1798621943476, 'driver_started', '{"token":"b819ada1af83c15c"}', 1481151436);
INSERT INTO turnfold_events VALUES (4, 5, 1, 'c4f21aaea1bc2c8d', 1798621943476, 'turn_started', '{"epoch":4}', 2692942186);
INSERT INTO turnfold_events VALUES (4, 6, 1, '2e94301be8df778e', 1798621943484, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"First."}]},"usage":{"input_tokens":1400,"output_tokens":2}}', 1130933758);
INSERT INTO turnfold_events VALUES (4, 7, 1, 'fa449c95c72dfc8e', 1798621943484, 'turn_ended', '{"epoch":4,"turn":1}', 2228637405);
INSERT INTO turnfold_events VALUES (4, 8, 1, '0b7d9bce8a3091ef', 1798621943487, 'value_set', '{"scope":"state","key":"number","json":"0"}', 2232505941);
INSERT INTO turnfold_events VALUES (4, 9, 1, '9b14f93fffadc079', 1798621943495, 'value_set', '{"scope":"state","key":"number","json":"1"}', 1959520008);
INSERT INTO turnfold_events VALUES (4, 10, 1, '9aa7c0ae424715cd', 1798621943497, 'value_set', '{"scope":"state","key":"number","json":"2"}', 2940145907);
INSERT INTO turnfold_events VALUES (4, 11, 1, 'd4c80ea592c4ba7f', 1798621943499, 'value_set', '{"scope":"state","key":"number","json":"3"}', 617024200);
INSERT INTO turnfold_events VALUES (4, 12, 1, '012f124944eef36f', 1798621943503, 'value_set', '{"scope":"state","key":"number","json":"4"}', 3231488335);
INSERT INTO turnfold_events VALUES (4, 13, 1, 'd1cc9788519eb9ba', 1798621943506, 'value_set', '{"scope":"state","key":"number","json":"5"}', 1147426877);
INSERT INTO turnfold_events VALUES (4, 14, 1, '9006bf7f75839f7c', 1798621943511, 'value_set', '{"scope":"state","key":"number","json":"6"}', 2153381647);
INSERT INTO turnfold_events VALUES (4, 15, 1, 'eb99c994b53718db', 1798621943519, 'value_set', '{"scope":"state","key":"number","json":"7"}', 497804627);
INSERT INTO turnfold_events VALUES (4, 16, 1, 'ec99d5d03bafb429', 1798621943523, 'value_set', '{"scope":"state","key":"number","json":"8"}', 3104193878);
INSERT INTO turnfold_events VALUES (4, 17, 1, 'd014143658766c85', 1798621943526, 'value_set', '{"scope":"state","key":"number","json":"9"}', 3055879158);
INSERT INTO turnfold_events VALUES (4, 18, 1, '7b7340cf4cc6a482', 1798621943531, 'value_set', '{"scope":"state","key":"number","json":"10"}', 3087566213);
INSERT INTO turnfold_events VALUES (4, 19, 1, 'fa27c6aa2b77e00f', 1798621943533, 'value_set', '{"scope":"state","key":"number","json":"11"}', 1603822465);
INSERT INTO turnfold_events VALUES (4, 20, 1, 'a5b64d7c2fbacadc', 1798621943535, 'value_set', '{"scope":"state","key":"number","json":"12"}', 1176650780);
INSERT INTO turnfold_events VALUES (4, 21, 1, 'af86a0df2c6de7d8', 1798621943543, 'value_set', '{"scope":"state","key":"number","json":"13"}', 3238334583);
INSERT INTO turnfold_events VALUES (4, 22, 1, '95467836bb401738', 1798621943545, 'value_set', '{"scope":"state","key":"number","json":"14"}', 48100078);
INSERT INTO turnfold_events VALUES (4, 23, 1, 'a6b59a677a498fbe', 1798621943547, 'value_set', '{"scope":"state","key":"number","json":"15"}', 148738209);
INSERT INTO turnfold_events VALUES (4, 24, 1, 'b1e6da2e33279a08', 1798621943549, 'value_set', '{"scope":"state","key":"number","json":"16"}', 4051073284);
INSERT INTO turnfold_events VALUES (4, 25, 1, '05d6e937a7e69d6c', 1798621943552, 'value_set', '{"scope":"state","key":"number","json":"17"}', 436470179);
INSERT INTO turnfold_events VALUES (4, 26, 1, 'fa315f975f728110', 1798621943553, 'value_set', '{"scope":"state","key":"number","json":"18"}', 2306849886);
INSERT INTO turnfold_events VALUES (4, 27, 1, '553e3d215199f1f0', 1798621943559, 'value_set', '{"scope":"state","key":"number","json":"19"}', 3184549088);
INSERT INTO turnfold_events VALUES (4, 28, 1, 'ca4d23a2134596e6', 1798621943567, 'value_set', '{"scope":"state","key":"number","json":"20"}', 1276348579);
INSERT INTO turnfold_events VALUES (4, 29, 1, '66af838b96ea0825', 1798621943571, 'value_set', '{"scope":"state","key":"number","json":"21"}', 823454276);
INSERT INTO turnfold_events VALUES (4, 30, 1, 'fdbeaad0d1d2fe3a', 1798621943575, 'value_set', '{"scope":"state","key":"number","json":"22"}', 3863109695);
INSERT INTO turnfold_events VALUES (4, 31, 1, '96722896b1d07068', 1798621943583, 'value_set', '{"scope":"state","key":"number","json":"23"}', 671500823);
INSERT INTO turnfold_events VALUES (4, 32, 1, 'f6a95186ac93d8d2', 1798621943585, 'value_set', '{"scope":"state","key":"number","json":"24"}', 1399353870);
INSERT INTO turnfold_events VALUES (4, 33, 1, '3d8b5242398c5c52', 1798621943587, 'value_set', '{"scope":"state","key":"number","json":"25"}', 698432737);
INSERT INTO turnfold_events VALUES (4, 34, 1, '81701b1a37f716cc', 1798621943591, 'value_set', '{"scope":"state","key":"number","json":"26"}', 4019668847);
INSERT INTO turnfold_events VALUES (4, 35, 1, '56ce789f2cdc08c6', 1798621943595, 'value_set', '{"scope":"state","key":"number","json":"27"}', 389415831);
INSERT INTO turnfold_events VALUES (4, 36, 1, 'e6df95e0c8859e4b', 1798621943599, 'value_set', '{"scope":"state","key":"number","json":"28"}', 1205464268);
INSERT INTO turnfold_events VALUES (4, 37, 1, 'e9f7ffaf767d4163', 1798621943603, 'value_set', '{"scope":"state","key":"number","json":"29"}', 407226677);
INSERT INTO turnfold_events VALUES (4, 38, 1, '5d6327e1275c4cd3', 1798621943607, 'value_set', '{"scope":"state","key":"number","json":"30"}', 905872265);
INSERT INTO turnfold_events VALUES (4, 39, 1, 'fcf668bda6e3e3f3', 1798621943614, 'value_set', '{"scope":"state","key":"number","json":"31"}', 1479754887);
INSERT INTO turnfold_events VALUES (4, 40, 1, '75794dc34544feec', 1798621943619, 'value_set', '{"scope":"state","key":"number","json":"32"}', 4270019112);
INSERT INTO turnfold_events VALUES (4, 41, 1, 'd9cd723e29130bac', 1798621943623, 'value_set', '{"scope":"state","key":"number","json":"33"}', 3909059748);
INSERT INTO turnfold_events VALUES (4, 42, 1, '0729024a5b150a88', 1798621943627, 'value_set', '{"scope":"state","key":"number","json":"34"}', 153707657);
INSERT INTO turnfold_events VALUES (4, 43, 1, '1139e4b0e4aa6ccb', 1798621943629, 'value_set', '{"scope":"state","key":"number","json":"35"}', 3685631447);
INSERT INTO turnfold_events VALUES (4, 44, 1, '4b3d5472b87e8652', 1798621943631, 'value_set', '{"scope":"state","key":"number","json":"36"}', 1827792481);
INSERT INTO turnfold_events VALUES (4, 45, 1, '8e42d335233c24be', 1798621943635, 'value_set', '{"scope":"state","key":"number","json":"37"}', 867593002);
INSERT INTO turnfold_events VALUES (4, 46, 1, 'c4cc4e3e6ba6722f', 1798621943639, 'value_set', '{"scope":"state","key":"number","json":"38"}', 1899215806);
INSERT INTO turnfold_events VALUES (4, 48, 1, '277a880b9e9f4580', 1798621943647, 'value_set', '{"scope":"state","key":"number","json":"40"}', 965521425);
INSERT INTO turnfold_events VALUES (4, 49, 1, '0d8b572181b2aa01', 1798621943651, 'value_set', '{"scope":"state","key":"number","json":"41"}', 4288353049);
INSERT INTO turnfold_events VALUES (4, 50, 1, '1e1d4d38bd23f82c', 1798621943655, 'value_set', '{"scope":"state","key":"number","json":"42"}', 3874559787);
INSERT INTO turnfold_events VALUES (4, 51, 1, 'ebab859aad9843f2', 1798621943659, 'value_set', '{"scope":"state","key":"number","json":"43"}', 2642522976);
INSERT INTO turnfold_events VALUES (4, 52, 1, '76f6dacd1ffa0818', 1798621943667, 'value_set', '{"scope":"state","key":"number","json":"44"}', 3290396375);
INSERT INTO turnfold_events VALUES (4, 53, 1, 'c1b7942f2f15695a', 1798621943671, 'value_set', '{"scope":"state","key":"number","json":"45"}', 3034393729);
INSERT INTO turnfold_events VALUES (4, 54, 1, '6fee8bd59eabd360', 1798621943675, 'value_set', '{"scope":"state","key":"number","json":"46"}', 1670419250);
INSERT INTO turnfold_events VALUES (4, 55, 1, 'a2be13641410249b', 1798621943679, 'value_set', '{"scope":"state","key":"number","json":"47"}', 4116395444);
INSERT INTO turnfold_events VALUES (4, 56, 1, '1f6f4753d2ea02c6', 1798621943683, 'value_set', '{"scope":"state","key":"number","json":"48"}', 1187998534);
INSERT INTO turnfold_events VALUES (4, 57, 1, 'ac61c80a25dffc20', 1798621943687, 'value_set', '{"scope":"state","key":"number","json":"49"}', 2254686388);
INSERT INTO turnfold_events VALUES (4, 58, 1, '9e620eb59fce0c7f', 1798621943689, 'value_set', '{"scope":"state","key":"number","json":"50"}', 3437535865);
INSERT INTO turnfold_events VALUES (4, 59, 1, 'c3bd2c0a9be0b806', 1798621943690, 'value_set', '{"scope":"state","key":"number","json":"51"}', 4232071396);
INSERT INTO turnfold_events VALUES (4, 60, 1, 'faa6e72dfa4d5102', 1798621943691, 'value_set', '{"scope":"state","key":"number","json":"52"}', 3672558782);
INSERT INTO turnfold_events VALUES (4, 61, 1, 'b2e2fdb278f2239b', 1798621943703, 'value_set', '{"scope":"state","key":"number","json":"53"}', 3335452150);
INSERT INTO turnfold_events VALUES (4, 62, 1, '93ee8a00e29d19ae', 1798621943707, 'value_set', '{"scope":"state","key":"number","json":"54"}', 601516010);
INSERT INTO turnfold_events VALUES (4, 63, 1, '75917689a550bc76', 1798621943711, 'value_set', '{"scope":"state","key":"number","json":"55"}', 283152646);
INSERT INTO turnfold_events VALUES (4, 64, 1, '36b48c57d79d4a0e', 1798621943719, 'value_set', '{"scope":"state","key":"number","json":"56"}', 1648133533);
INSERT INTO turnfold_events VALUES (4, 65, 1, '1ecfd645fc3cedeb', 1798621943723, 'value_set', '{"scope":"state","key":"number","json":"57"}', 109975078);
INSERT INTO turnfold_events VALUES (4, 66, 1, '6b52120b44912b5f', 1798621943727, 'value_set', '{"scope":"state","key":"number","json":"58"}', 3456476866);
INSERT INTO turnfold_events VALUES (4, 67, 1, '9c124cd8c52785a8', 1798621943731, 'value_set', '{"scope":"state","key":"number","json":"59"}', 984510058);
INSERT INTO turnfold_events VALUES (4, 68, 1, '37dbdf33eaa50650', 1798621943735, 'value_set', '{"scope":"state","key":"number","json":"60"}', 928076985);
INSERT INTO turnfold_events VALUES (4, 69, 1, '69430bfd35ee7fd3', 1798621943739, 'value_set', '{"scope":"state","key":"number","json":"61"}', 1070291446);
INSERT INTO turnfold_events VALUES (4, 70, 1, 'b135775bf0ca7350', 1798621943747, 'value_set', '{"scope":"state","key":"number","json":"62"}', 2923500830);
INSERT INTO turnfold_events VALUES (4, 71, 1, 'f2f87c8c94c84340', 1798621943750, 'value_set', '{"scope":"state","key":"number","json":"63"}', 3502403743);
INSERT INTO turnfold_events VALUES (4, 72, 1, 'f141cf340bcc5cd5', 1798621943754, 'value_set', '{"scope":"state","key":"number","json":"64"}', 3783149005);
INSERT INTO turnfold_events VALUES (4, 73, 1, 'de09556ebc7353df', 1798621943762, 'value_set', '{"scope":"state","key":"number","json":"65"}', 756749437);
INSERT INTO turnfold_events VALUES (4, 74, 1, '92300862fe32ae33', 1798621943767, 'value_set', '{"scope":"state","key":"number","json":"66"}', 2185962650);
INSERT INTO turnfold_events VALUES (4, 75, 1, '382737f953cde6c5', 1798621943771, 'value_set', '{"scope":"state","key":"number","json":"67"}', 3317091395);
INSERT INTO turnfold_events VALUES (4, 76, 1, 'd7e98bba1acf8a20', 1798621943776, 'value_set', '{"scope":"state","key":"number","json":"68"}', 595410500);
INSERT INTO turnfold_events VALUES (4, 77, 1, 'ebeb4a7f51e8ad49', 1798621943781, 'value_set', '{"scope":"state","key":"number","json":"69"}', 822420247);
INSERT INTO turnfold_events VALUES (4, 78, 1, '5245d03723318cba', 1798621943784, 'value_set', '{"scope":"state","key":"number","json":"70"}', 583504076);
INSERT INTO turnfold_events VALUES (4, 79, 1, '5f4074ae0447b373', 1798621943786, 'value_set', '{"scope":"state","key":"number","json":"71"}', 1255837474);
INSERT INTO turnfold_events VALUES (4, 80, 1, '8d39fdea60024202', 1798621943789, 'value_set', '{"scope":"state","key":"number","json":"72"}', 1131059986);
INSERT INTO turnfold_events VALUES (4, 81, 1, '4688b0112f557c17', 1798621943793, 'value_set', '{"scope":"state","key":"number","json":"73"}', 719719401);
INSERT INTO turnfold_events VALUES (4, 82, 1, '1dc403cb91730e42', 1798621943795, 'value_set', '{"scope":"state","key":"number","json":"74"}', 409074941);
INSERT INTO turnfold_events VALUES (4, 83, 1, 'b5a22c9b20fcd05c', 1798621943799, 'value_set', '{"scope":"state","key":"number","json":"75"}', 3642006518);
INSERT INTO turnfold_events VALUES (4, 84, 1, '4a2e64daa0bb5123', 1798621943804, 'value_set', '{"scope":"state","key":"number","json":"76"}', 3128335328);
INSERT INTO turnfold_events VALUES (4, 85, 1, '48a4f9b17a777898', 1798621943807, 'value_set', '{"scope":"state","key":"number","json":"77"}', 992599819);
INSERT INTO turnfold_events VALUES (4, 86, 1, '12bb31a29b0c7191', 1798621943815, 'value_set', '{"scope":"state","key":"number","json":"78"}', 3979347304);
INSERT INTO turnfold_events VALUES (4, 87, 1, '1b3314ca8ac6d0a9', 1798621943819, 'value_set', '{"scope":"state","key":"number","json":"79"}', 3541863865);
INSERT INTO turnfold_events VALUES (4, 88, 1, '6e47bd60bfd01b5c', 1798621943823, 'value_set', '{"scope":"state","key":"number","json":"80"}', 3541054864);
INSERT INTO turnfold_events VALUES (4, 89, 1, 'a68c0139d4a326bc', 1798621943827, 'value_set', '{"scope":"state","key":"number","json":"81"}', 549865672);
INSERT INTO turnfold_events VALUES (4, 90, 1, '950919fa0b04f60a', 1798621943831, 'value_set', '{"scope":"state","key":"number","json":"82"}', 955809033);
INSERT INTO turnfold_events VALUES (4, 91, 1, '0a96c37eac516c16', 1798621943835, 'value_set', '{"scope":"state","key":"number","json":"83"}', 4023665936);
INSERT INTO turnfold_events VALUES (4, 92, 1, '554d319af497d0b7', 1798621943839, 'value_set', '{"scope":"state","key":"number","json":"84"}', 3244465805);
INSERT INTO turnfold_events VALUES (4, 93, 1, 'b0442296c3fbc70f', 1798621943843, 'value_set', '{"scope":"state","key":"number","json":"85"}', 2337754130);
INSERT INTO turnfold_events VALUES (4, 94, 1, 'e442f20b2a96bb0b', 1798621943851, 'value_set', '{"scope":"state","key":"number","json":"86"}', 1070082526);
INSERT INTO turnfold_events VALUES (4, 95, 1, '756b9b5a87069ef6', 1798621943856, 'value_set', '{"scope":"state","key":"number","json":"87"}', 1304390914);
INSERT INTO turnfold_events VALUES (4, 96, 1, '9b4fcec512ef4d03', 1798621943859, 'value_set', '{"scope":"state","key":"number","json":"88"}', 267778344);
INSERT INTO turnfold_events VALUES (4, 97, 1, '804cdba922b574ad', 1798621943864, 'value_set', '{"scope":"state","key":"number","json":"89"}', 1115013912);
INSERT INTO turnfold_events VALUES (4, 98, 1, '3ef3f458198099a9', 1798621943874, 'value_set', '{"scope":"state","key":"number","json":"90"}', 610771253);
INSERT INTO turnfold_events VALUES (4, 99, 1, '4ac07285426067af', 1798621943880, 'value_set', '{"scope":"state","key":"number","json":"91"}', 1500309010);
INSERT INTO turnfold_events VALUES (4, 100, 1, '7f663375b6fd4bec', 1798621943883, 'value_set', '{"scope":"state","key":"number","json":"92"}', 13978654);
INSERT INTO turnfold_events VALUES (4, 101, 1, '28aee4454529bcd7', 1798621943894, 'value_set', '{"scope":"state","key":"number","json":"93"}', 2875541781);
INSERT INTO turnfold_events VALUES (4, 102, 1, '2b612ed34df55a7b', 1798621943895, 'value_set', '{"scope":"state","key":"number","json":"94"}', 1857403622);
INSERT INTO turnfold_events VALUES (4, 103, 1, 'ee4aa88509c287b2', 1798621943907, 'value_set', '{"scope":"state","key":"number","json":"95"}', 3390399520);
INSERT INTO turnfold_events VALUES (4, 104, 1, '4cce2881460f76b1', 1798621943916, 'value_set', '{"scope":"state","key":"number","json":"96"}', 2298028048);
INSERT INTO turnfold_events VALUES (4, 105, 1, '3de98e49ed0aac70', 1798621943924, 'value_set', '{"scope":"state","key":"number","json":"97"}', 1048191566);
INSERT INTO turnfold_events VALUES (4, 106, 1, '4b06c699035e857d', 1798621943925, 'value_set', '{"scope":"state","key":"number","json":"98"}', 1942015422);
INSERT INTO turnfold_events VALUES (4, 107, 1, 'c4ba33a3e4068067', 1798621943932, 'value_set', '{"scope":"state","key":"number","json":"99"}', 2452794693);
INSERT INTO turnfold_events VALUES (4, 108, 1, '9764132739ffc7c8', 1798621943937, 'input_scheduled', '{"message":{"role":"user","parts":[{"type":"text","text":"Later"}]},"due_at":4102444800000,"guarded":{"by":"shop@b819ada1af83c15c"}}', 411540255);
INSERT INTO turnfold_events VALUES (5, 1, 1, 'de3f02bf3bb357dd', 1798621943948, 'group_topic_set', '{"topic":"shopping"}', 3254550336);
INSERT INTO turnfold_events VALUES (5, 2, 1, '12c38478889915e3', 1798621943948, 'group_line_added', '{"speaker":"Host","text":"What do we need?"}', 2843331565);
INSERT INTO turnfold_events VALUES (3, 14, 1, '4bebcac75d08e581', 1798621943971, 'redacted', '{"texts":1,"inputs":[3]}', 1564230550);
INSERT INTO turnfold_events VALUES (3, 3, 1, '97a53ad670f11526', 1798621943395, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"I love cafés"}]},"guarded":{"by":"assistant@5ce5adc6f89918b5"}}', 1702441921);
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (1, 1, '''hello'' ''mind'' ''never''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (2, 2, '''_b83f5893edae0b6a25c54d12c967a20d'' ''broken'' ''came'' ''from'' ''the'' ''vase'' ''zurich''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (3, 3, '''_657377dcfd6cc1b218eb7518a7348b38'' ''_a4c8d2e7294cc09ea30151a211645548'' ''cafes'' ''i'' ''love'' ''noted''');
INSERT INTO turnfold_log_words OVERRIDING SYSTEM VALUE VALUES (4, 4, '''first'' ''one''');
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (1, 'guarded', 'conversation', 'ann', 11, 1798621943196, 1798621943309, 11, 11, 'idle', false, NULL, 'shop', 'shop', 11, 5);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (2, 'approval', 'conversation', 'ann', 7, 1798621943340, 1798621943368, 7, 7, 'awaiting_approval', false, NULL, 'shop', 'shop', 7, 0);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (3, 'unnamed', 'conversation', 'ann', 14, 1798621943387, 1798621943971, 0, 14, 'idle', false, NULL, 'assistant#5d91739ef475ec25', 'assistant', 14, 14);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (4, 'long', 'conversation', 'ann', 108, 1798621943460, 1798621943937, 0, 108, 'idle', false, 4102444800000, 'shop', 'shop', 108, 0);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (5, 'group', 'group', NULL, 2, 1798621943948, 1798621943948, 0, 2, 'idle', false, NULL, '#no-worker', '#no-worker', 2, 0);
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (1, 'user:ann', 'fact', 'unnamed', 'ann', 'entity', 'Ann likes cafés', 1798621943407, '873f94ee0ebb58de87d95938d81e1a6a', '''ann'':1 ''cafe'':3 ''like'':2', '');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (2, 'user:ann', 'message', 'guarded', 'ann', 'user', 'Never mind', 1798621943280, '0c892100c68320d816f6d811ea75dff2', '''mind'':2 ''never'':1', '');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (3, 'user:ann', 'message', 'guarded', 'ann', 'assistant', 'Hello.', 1798621943309, '24b9a6fb78054e87451fd27691984420', '''hello'':1', '');
INSERT INTO turnfold_servers VALUES ('shop', 'instructions '''', tools [''refund'', ''remember_fact'', ''recall_facts'', ''search_messages'', ''recent_messages'']', true, 1798621943240);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'bf68cef26ac295561da62266c792df44', '\x7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383632313934333437362c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383632313934333438342c22736571223a377d7d', 2633224869);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'd6eb66cc1248071824f2e1209b504d1d', '\x31', 3855278512);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'da46afe94f70e11d36d68da3394997c6', '\x33', 1602391300);
INSERT INTO turnfold_snapshots VALUES (4, '0.3.0', 100, '7f663375b6fd4bec', 568645204, '\x7b22736571223a3130302c226174223a313739383632313934333838332c2265706f6368223a342c22746f6b656e223a2262383139616461316166383363313563222c227365747570223a7b22757365725f6964223a22616e6e222c226f776e6572223a2273686f70222c227465616d223a5b2273686f70225d2c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22636f6d70616374696f6e223a7b226d61785f746f6b656e73223a35303030302c226b6565705f726563656e74223a322c2277697468696e5f7475726e223a747275652c226f6e6c795f6f6e5f6f766572666c6f77223a747275657d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39327d227d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383632313934333437362c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383632313934333438342c22736571223a377d7d2c227475726e735f626567756e223a312c22686973746f7279223a7b226974656d73223a5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224f6e65227d2c7b2274797065223a22696d616765222c2264617461223a7b22736861323536223a2239643063333865376161666530363263336136646663353631653432373731656339393764393335396262336434313761633437373561333033323932393634222c2273697a65223a3236347d2c226d656469615f74797065223a22696d6167652f706e67227d5d7d2c7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d5d2c226c656e677468223a322c227475726e5f737461727473223a5b305d2c22707265666978223a7b226564697465645f736571223a3130302c227369676e65645f66726f6d223a327d2c226163636570746564223a322c226861735f6265656e5f6163636570746564223a747275652c2273697a65223a343030392c22657374696d6174655f6572726f72223a3339397d2c226a6f6273223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383632313934333436307d2c22736e617073686f745f736571223a3130307d');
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

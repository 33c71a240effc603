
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
INSERT INTO turnfold_events VALUES (1, 1, 1, '564e1e1cc35a652e', 1798606615488, 'opened', '{"user_id":"ann"}', 1352726598);
INSERT INTO turnfold_events VALUES (1, 2, 1, '97c3b86db2b7b92c', 1798606615499, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"My card is 4111111111111111"}]}}', 3369440310);
INSERT INTO turnfold_events VALUES (1, 3, 1, '0b3cb31770d458ef', 1798606615565, 'driver_started', '{}', 567256660);
INSERT INTO turnfold_events VALUES (1, 4, 1, '694f73d9d804a01b', 1798606615565, 'configured', '{"epoch":3,"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"guards":["input"]}}', 2675082556);
INSERT INTO turnfold_events VALUES (1, 5, 1, '99cb47a2c9702935', 1798606615578, 'input_guarded', '{"epoch":3,"guarded":{"action":"blocked","reason":"no cards"},"queued":2,"message":{"role":"user","parts":[]}}', 2970228703);
INSERT INTO turnfold_events VALUES (1, 6, 1, 'a40876d4b1adb567', 1798606615596, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"Never mind"}]}}', 1458245007);
INSERT INTO turnfold_events VALUES (1, 7, 1, '4654b8a87803f034', 1798606615634, 'driver_started', '{}', 1011470311);
INSERT INTO turnfold_events VALUES (1, 8, 1, '8d69f60b6bdd5b98', 1798606615640, 'input_guarded', '{"epoch":7,"guarded":{},"queued":6}', 4209440952);
INSERT INTO turnfold_events VALUES (1, 9, 1, '2bcb4ec982f27bbd', 1798606615640, 'turn_started', '{"epoch":7}', 3846101929);
INSERT INTO turnfold_events VALUES (1, 10, 1, 'c4bd4414b29387fd', 1798606615648, 'model_replied', '{"epoch":7,"basis":9,"streamed":true,"took_ms":4,"message":{"role":"assistant","parts":[{"type":"text","text":"Hello."}]},"usage":{"input_tokens":402,"output_tokens":2}}', 4107969981);
INSERT INTO turnfold_events VALUES (1, 11, 1, '86cef6ed34d94625', 1798606615648, 'turn_ended', '{"epoch":7,"turn":1}', 141289703);
INSERT INTO turnfold_events VALUES (2, 1, 1, 'ed10f3fbb87cf6a5', 1798606615699, 'opened', '{"user_id":"ann"}', 1962006964);
INSERT INTO turnfold_events VALUES (2, 2, 1, 'e3962154e28120f5', 1798606615699, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"guards":["input"]}}', 4116490296);
INSERT INTO turnfold_events VALUES (2, 3, 1, 'ea9050685497b65f', 1798606615714, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"The vase from Zürich came broken"},{"type":"image","data":"iVBORw0KGgoAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/","media_type":"image/png"}]},"guarded":{}}', 67102515);
INSERT INTO turnfold_events VALUES (2, 4, 1, 'ddf04bd9a93a7177', 1798606615727, 'driver_started', '{}', 3917246469);
INSERT INTO turnfold_events VALUES (2, 5, 1, '98596907b8493b84', 1798606615727, 'turn_started', '{"epoch":4}', 3785475864);
INSERT INTO turnfold_events VALUES (2, 6, 1, 'a1e98182525e3ff3', 1798606615740, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"refund","arguments":"{\"order\":7}"}]},"usage":{"input_tokens":1407,"output_tokens":5}}', 882251071);
INSERT INTO turnfold_events VALUES (2, 7, 1, '14fa583d73090f88', 1798606615748, 'call_screened', '{"epoch":4,"call_id":"call_1","needs_approval":true,"checked":"{\"order\":7}"}', 3703218426);
INSERT INTO turnfold_events VALUES (3, 1, 1, '32f6d5298e20e464', 1798606615783, 'opened', '{"user_id":"ann"}', 3454670123);
INSERT INTO turnfold_events VALUES (3, 2, 1, '8dc7b0440aa4b60a', 1798606615783, 'configured', '{"config":{"tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"guards":["input"]}}', 3007117766);
INSERT INTO turnfold_events VALUES (3, 3, 1, 'fbcf052a83a57fa8', 1798606615795, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"I like cafés"}]},"guarded":{}}', 1565927562);
INSERT INTO turnfold_events VALUES (3, 4, 1, '371a3d8e5a2aebdf', 1798606615810, 'driver_started', '{}', 1114652016);
INSERT INTO turnfold_events VALUES (3, 5, 1, '820f629f6c00dbf3', 1798606615810, 'turn_started', '{"epoch":4}', 3685497671);
INSERT INTO turnfold_events VALUES (3, 6, 1, 'b8826d851558399c', 1798606615824, 'model_replied', '{"epoch":4,"basis":5,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_1","name":"remember_fact","arguments":"{\"text\":\"Ann likes cafés\"}"}]},"usage":{"input_tokens":402,"output_tokens":10}}', 1521863508);
INSERT INTO turnfold_events VALUES (3, 7, 1, 'ac2ead0b97fa2567', 1798606615824, 'tool_started', '{"epoch":4,"call_id":"call_1"}', 2202687018);
INSERT INTO turnfold_events VALUES (3, 8, 1, '5c383ba71f045be1', 1798606615842, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_1","content":"Remembered."}}', 3845243202);
INSERT INTO turnfold_events VALUES (3, 9, 1, 'c07b179511d52438', 1798606615848, 'model_replied', '{"epoch":4,"basis":8,"took_ms":1,"message":{"role":"tool_call","parts":[{"type":"tool_call","id":"call_2","name":"search_messages","arguments":"{\"query\":\"card\"}"}]},"usage":{"input_tokens":435,"output_tokens":8}}', 3221810832);
INSERT INTO turnfold_events VALUES (3, 10, 1, '3d4f97a4d561a908', 1798606615848, 'tool_started', '{"epoch":4,"call_id":"call_2"}', 2952542849);
INSERT INTO turnfold_events VALUES (3, 11, 1, '5661e59ab585d6f5', 1798606615899, 'tool_finished', '{"epoch":4,"result":{"call_id":"call_2","content":"[{\"role\":\"user\",\"text\":\"My card is 4111111111111111\",\"at\":\"2026-12-30 04:56 UTC\"}]"}}', 2274080734);
INSERT INTO turnfold_events VALUES (4, 47, 1, '406480862a048391', 1798606616202, 'value_set', '{"scope":"state","key":"number","json":"39"}', 2401819186);
INSERT INTO turnfold_events VALUES (3, 12, 1, '0419634ef9ca89d6', 1798606615903, 'model_replied', '{"epoch":4,"basis":11,"took_ms":1,"message":{"role":"assistant","parts":[{"type":"text","text":"Noted."}]},"usage":{"input_tokens":483,"output_tokens":2}}', 1581815933);
INSERT INTO turnfold_events VALUES (3, 13, 1, 'ff1c0e46213bc871', 1798606615903, 'turn_ended', '{"epoch":4,"turn":1}', 2328730746);
INSERT INTO turnfold_events VALUES (4, 1, 1, '98e4bb9724fbb775', 1798606615936, 'opened', '{"user_id":"ann"}', 25243299);
INSERT INTO turnfold_events VALUES (4, 2, 1, 'efc20f64be57d5c8', 1798606615936, 'configured', '{"config":{"name":"shop","tools":[{"name":"refund","description":"Refund an order.","schema":"{\"type\":\"object\",\"properties\":{\"order\":{\"type\":\"integer\"}},\"required\":[\"order\"],\"additionalProperties\":false}","guarded":true},{"name":"remember_fact","description":"Save one fact about the user or their work, to recall later.","schema":"{\"type\":\"object\",\"properties\":{\"text\":{\"type\":\"string\",\"maxLength\":2000,\"minLength\":1,\"description\":\"The fact, as a sentence that makes sense on its own.\"},\"kind\":{\"enum\":[\"decision\",\"entity\",\"preference\",\"requirement\"],\"type\":\"string\",\"description\":\"What sort of fact it is; entity covers people, places and things.\",\"default\":\"entity\"}},\"required\":[\"text\"],\"additionalProperties\":false}","repeatable":true},{"name":"recall_facts","description":"Look up saved facts. If there are none, try search_messages.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the fact may contain. Leave it empty for the latest facts.\",\"default\":\"\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most facts to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true},{"name":"search_messages","description":"Search earlier messages with this user, which you may no longer see. Best match first.","schema":"{\"type\":\"object\",\"properties\":{\"query\":{\"type\":\"string\",\"description\":\"Words that the message may contain.\"},\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"required\":[\"query\"],\"additionalProperties\":false}","repeatable":true},{"name":"recent_messages","description":"List the latest messages with this user from before this turn, in the order said.","schema":"{\"type\":\"object\",\"properties\":{\"limit\":{\"type\":\"integer\",\"minimum\":1,\"maximum\":40,\"description\":\"The most messages to return.\",\"default\":10}},\"additionalProperties\":false}","repeatable":true}],"guards":["input"]}}', 2245785292);
INSERT INTO turnfold_events VALUES (4, 3, 1, '5698c47bf6ac7254', 1798606615944, 'input_queued', '{"message":{"role":"user","parts":[{"type":"text","text":"One"},{"type":"image","data":"iVBORw0KGgoAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4/QEFCQ0RFRkdISUpLTE1OT1BRUlNUVVZXWFlaW1xdXl9gYWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4eXp7fH1+f4CBgoOEhYaHiImKi4yNjo+QkZKTlJWWl5iZmpucnZ6foKGio6SlpqeoqaqrrK2ur7CxsrO0tba3uLm6u7y9vr/AwcLDxMXGx8jJysvMzc7P0NHS09TV1tfY2drb3N3e3+Dh4uPk5ebn6Onq6+zt7u/w8fLz9PX29/j5+vv8/f7/","media_type":"image/png"}]},"key":"one","guarded":{}}', 170548914);
INSERT INTO turnfold_events VALUES (4, 4, 1, '3e3038fd679d42ea', 1798606615954, 'driver_started', '{}', 2215499118);
INSERT INTO turnfold_events VALUES (4, 5, 1, '245c1bb86e265758', 1798606615954, 'turn_started', '{"epoch":4}', 3861463599);
INSERT INTO turnfold_events VALUES (4, 6, 1, '9b2b8eb152333cfd', 1798606615962, 'model_replied', '{"epoch":4,"basis":5,"message":{"role":"assistant","parts":[{"type":"text","text":"First."}]},"usage":{"input_tokens":1400,"output_tokens":2}}', 1418175618);
INSERT INTO turnfold_events VALUES (4, 7, 1, '4637024561e3fd99', 1798606615962, 'turn_ended', '{"epoch":4,"turn":1}', 2762579224);
INSERT INTO turnfold_events VALUES (4, 8, 1, '68ac6be2604b75b0', 1798606615969, 'value_set', '{"scope":"state","key":"number","json":"0"}', 3257629599);
INSERT INTO turnfold_events VALUES (4, 9, 1, 'dccf6833f797a174', 1798606615979, 'value_set', '{"scope":"state","key":"number","json":"1"}', 4227768771);
INSERT INTO turnfold_events VALUES (4, 10, 1, '4b1fb29f686384bf', 1798606615984, 'value_set', '{"scope":"state","key":"number","json":"2"}', 3679129563);
INSERT INTO turnfold_events VALUES (4, 11, 1, '74c6e8cc4b58d0fa', 1798606615988, 'value_set', '{"scope":"state","key":"number","json":"3"}', 2034840272);
INSERT INTO turnfold_events VALUES (4, 12, 1, 'fcbb879ff09f2794', 1798606615995, 'value_set', '{"scope":"state","key":"number","json":"4"}', 4202462737);
INSERT INTO turnfold_events VALUES (4, 13, 1, '4cf74c8d11cbc67d', 1798606616000, 'value_set', '{"scope":"state","key":"number","json":"5"}', 3722413142);
INSERT INTO turnfold_events VALUES (4, 14, 1, '102d50d2bb7aca9c', 1798606616003, 'value_set', '{"scope":"state","key":"number","json":"6"}', 1555792393);
INSERT INTO turnfold_events VALUES (4, 15, 1, 'b9db0f9f085e28ee', 1798606616010, 'value_set', '{"scope":"state","key":"number","json":"7"}', 4200868395);
INSERT INTO turnfold_events VALUES (4, 16, 1, '4de656248ea0f5c6', 1798606616016, 'value_set', '{"scope":"state","key":"number","json":"8"}', 2070221667);
INSERT INTO turnfold_events VALUES (4, 17, 1, '64d4eb528aa9cc8e', 1798606616024, 'value_set', '{"scope":"state","key":"number","json":"9"}', 1941246465);
INSERT INTO turnfold_events VALUES (4, 18, 1, '9ef3c824578a525b', 1798606616029, 'value_set', '{"scope":"state","key":"number","json":"10"}', 1159960341);
INSERT INTO turnfold_events VALUES (4, 19, 1, 'e0cc7142311f7338', 1798606616035, 'value_set', '{"scope":"state","key":"number","json":"11"}', 981556033);
INSERT INTO turnfold_events VALUES (4, 20, 1, 'be114ebb3d1bf2b8', 1798606616041, 'value_set', '{"scope":"state","key":"number","json":"12"}', 232464866);
INSERT INTO turnfold_events VALUES (4, 21, 1, '90361a6a0ee3f47d', 1798606616044, 'value_set', '{"scope":"state","key":"number","json":"13"}', 3097013800);
INSERT INTO turnfold_events VALUES (4, 22, 1, '9b9ec23a839e2d68', 1798606616048, 'value_set', '{"scope":"state","key":"number","json":"14"}', 3350652656);
INSERT INTO turnfold_events VALUES (4, 23, 1, 'aa73716b32c91995', 1798606616053, 'value_set', '{"scope":"state","key":"number","json":"15"}', 2937057495);
INSERT INTO turnfold_events VALUES (4, 24, 1, '89151ed0482f5c50', 1798606616060, 'value_set', '{"scope":"state","key":"number","json":"16"}', 69336713);
INSERT INTO turnfold_events VALUES (4, 25, 1, '2a23731d8bdccdd3', 1798606616065, 'value_set', '{"scope":"state","key":"number","json":"17"}', 3663957648);
INSERT INTO turnfold_events VALUES (4, 26, 1, '92fae578d6979b9e', 1798606616072, 'value_set', '{"scope":"state","key":"number","json":"18"}', 3095198925);
INSERT INTO turnfold_events VALUES (4, 27, 1, '95d98873c33483e7', 1798606616076, 'value_set', '{"scope":"state","key":"number","json":"19"}', 2111287527);
INSERT INTO turnfold_events VALUES (4, 28, 1, 'e4db1068fd13ae88', 1798606616083, 'value_set', '{"scope":"state","key":"number","json":"20"}', 77091531);
INSERT INTO turnfold_events VALUES (4, 29, 1, '3cc995dc6c3736e4', 1798606616088, 'value_set', '{"scope":"state","key":"number","json":"21"}', 4224394089);
INSERT INTO turnfold_events VALUES (4, 30, 1, '4ac201931e024185', 1798606616092, 'value_set', '{"scope":"state","key":"number","json":"22"}', 943796876);
INSERT INTO turnfold_events VALUES (4, 31, 1, '7257989d605df7b1', 1798606616096, 'value_set', '{"scope":"state","key":"number","json":"23"}', 664390641);
INSERT INTO turnfold_events VALUES (4, 32, 1, 'bbd4e6bf2af9b349', 1798606616104, 'value_set', '{"scope":"state","key":"number","json":"24"}', 1978604451);
INSERT INTO turnfold_events VALUES (4, 33, 1, '3551bed8e150e12c', 1798606616112, 'value_set', '{"scope":"state","key":"number","json":"25"}', 3210557400);
INSERT INTO turnfold_events VALUES (4, 34, 1, '6ffa93f44aaebcae', 1798606616116, 'value_set', '{"scope":"state","key":"number","json":"26"}', 3228731045);
INSERT INTO turnfold_events VALUES (4, 35, 1, '2deb38a4222a0955', 1798606616120, 'value_set', '{"scope":"state","key":"number","json":"27"}', 2963199103);
INSERT INTO turnfold_events VALUES (4, 36, 1, '43720ecce208dce1', 1798606616126, 'value_set', '{"scope":"state","key":"number","json":"28"}', 4141445483);
INSERT INTO turnfold_events VALUES (4, 37, 1, '3153f6ae32df30cc', 1798606616140, 'value_set', '{"scope":"state","key":"number","json":"29"}', 3614226925);
INSERT INTO turnfold_events VALUES (4, 38, 1, '6fb145e76fa4c7a4', 1798606616150, 'value_set', '{"scope":"state","key":"number","json":"30"}', 1978333596);
INSERT INTO turnfold_events VALUES (4, 39, 1, '86fcd81d3f27abd2', 1798606616156, 'value_set', '{"scope":"state","key":"number","json":"31"}', 3127943803);
INSERT INTO turnfold_events VALUES (4, 40, 1, 'e501cf5e6b59a54e', 1798606616164, 'value_set', '{"scope":"state","key":"number","json":"32"}', 2904693925);
INSERT INTO turnfold_events VALUES (4, 41, 1, '8616207447fc0769', 1798606616168, 'value_set', '{"scope":"state","key":"number","json":"33"}', 4283977904);
INSERT INTO turnfold_events VALUES (4, 42, 1, '43703233b2ae305e', 1798606616178, 'value_set', '{"scope":"state","key":"number","json":"34"}', 3835491207);
INSERT INTO turnfold_events VALUES (4, 43, 1, '037570cbb8a64c21', 1798606616188, 'value_set', '{"scope":"state","key":"number","json":"35"}', 939646403);
INSERT INTO turnfold_events VALUES (4, 44, 1, '4b6d12dae9637376', 1798606616191, 'value_set', '{"scope":"state","key":"number","json":"36"}', 3360489858);
INSERT INTO turnfold_events VALUES (4, 45, 1, 'f612f6824a22c22d', 1798606616195, 'value_set', '{"scope":"state","key":"number","json":"37"}', 81991488);
INSERT INTO turnfold_events VALUES (4, 46, 1, '4f9117f0b560e3ef', 1798606616199, 'value_set', '{"scope":"state","key":"number","json":"38"}', 1173684838);
INSERT INTO turnfold_events VALUES (4, 48, 1, 'f3701e2528c8246f', 1798606616208, 'value_set', '{"scope":"state","key":"number","json":"40"}', 4246280739);
INSERT INTO turnfold_events VALUES (4, 49, 1, '581055379e525116', 1798606616212, 'value_set', '{"scope":"state","key":"number","json":"41"}', 2310827205);
INSERT INTO turnfold_events VALUES (4, 50, 1, '1fb217de82f702c8', 1798606616216, 'value_set', '{"scope":"state","key":"number","json":"42"}', 2054717007);
INSERT INTO turnfold_events VALUES (4, 51, 1, '32a2ed0d6e66d29b', 1798606616221, 'value_set', '{"scope":"state","key":"number","json":"43"}', 1102794415);
INSERT INTO turnfold_events VALUES (4, 52, 1, '67d393c2ce020fdb', 1798606616227, 'value_set', '{"scope":"state","key":"number","json":"44"}', 3951484170);
INSERT INTO turnfold_events VALUES (4, 53, 1, 'f4f7c0fcae9026a2', 1798606616232, 'value_set', '{"scope":"state","key":"number","json":"45"}', 3151123239);
INSERT INTO turnfold_events VALUES (4, 54, 1, 'c507ff5ee62fd163', 1798606616237, 'value_set', '{"scope":"state","key":"number","json":"46"}', 1999120697);
INSERT INTO turnfold_events VALUES (4, 55, 1, 'e42968258625f73c', 1798606616242, 'value_set', '{"scope":"state","key":"number","json":"47"}', 2040894221);
INSERT INTO turnfold_events VALUES (4, 56, 1, 'ba2e7c1c39311ac9', 1798606616253, 'value_set', '{"scope":"state","key":"number","json":"48"}', 584858563);
INSERT INTO turnfold_events VALUES (4, 57, 1, '881117dee98ed38c', 1798606616260, 'value_set', '{"scope":"state","key":"number","json":"49"}', 3647077211);
INSERT INTO turnfold_events VALUES (4, 58, 1, '07f69120db709a6c', 1798606616264, 'value_set', '{"scope":"state","key":"number","json":"50"}', 1273384778);
INSERT INTO turnfold_events VALUES (4, 59, 1, 'e60872f685fbfadb', 1798606616268, 'value_set', '{"scope":"state","key":"number","json":"51"}', 83814808);
INSERT INTO turnfold_events VALUES (4, 60, 1, '035543e8b62e2511', 1798606616273, 'value_set', '{"scope":"state","key":"number","json":"52"}', 195960626);
INSERT INTO turnfold_events VALUES (4, 61, 1, 'b23f7c60f46bcbeb', 1798606616280, 'value_set', '{"scope":"state","key":"number","json":"53"}', 2248626487);
INSERT INTO turnfold_events VALUES (4, 62, 1, '4ea4c729479f8a15', 1798606616284, 'value_set', '{"scope":"state","key":"number","json":"54"}', 1064778026);
INSERT INTO turnfold_events VALUES (4, 63, 1, '5a3a3015b7d1a490', 1798606616293, 'value_set', '{"scope":"state","key":"number","json":"55"}', 146194415);
INSERT INTO turnfold_events VALUES (4, 64, 1, '9a1f41886feebeeb', 1798606616299, 'value_set', '{"scope":"state","key":"number","json":"56"}', 3025904593);
INSERT INTO turnfold_events VALUES (4, 65, 1, '9134751ba2e2e0ba', 1798606616303, 'value_set', '{"scope":"state","key":"number","json":"57"}', 3674832769);
INSERT INTO turnfold_events VALUES (4, 66, 1, '5a4fb7b7ae780da8', 1798606616308, 'value_set', '{"scope":"state","key":"number","json":"58"}', 3810290352);
INSERT INTO turnfold_events VALUES (4, 67, 1, '2af0adcf6cb2882d', 1798606616312, 'value_set', '{"scope":"state","key":"number","json":"59"}', 3734364274);
INSERT INTO turnfold_events VALUES (4, 68, 1, 'd47bfd8ca7bd4416', 1798606616317, 'value_set', '{"scope":"state","key":"number","json":"60"}', 971181132);
INSERT INTO turnfold_events VALUES (4, 69, 1, '06190afc76f3705d', 1798606616323, 'value_set', '{"scope":"state","key":"number","json":"61"}', 3786921317);
INSERT INTO turnfold_events VALUES (4, 70, 1, 'ce0266fa7f79da48', 1798606616327, 'value_set', '{"scope":"state","key":"number","json":"62"}', 1607756389);
INSERT INTO turnfold_events VALUES (4, 71, 1, 'e6b09aacf4731342', 1798606616332, 'value_set', '{"scope":"state","key":"number","json":"63"}', 4194004199);
INSERT INTO turnfold_events VALUES (4, 72, 1, '7b3885311f45b462', 1798606616339, 'value_set', '{"scope":"state","key":"number","json":"64"}', 3442502559);
INSERT INTO turnfold_events VALUES (4, 73, 1, '59709c892053c682', 1798606616344, 'value_set', '{"scope":"state","key":"number","json":"65"}', 277525328);
INSERT INTO turnfold_events VALUES (4, 74, 1, 'e3e53979df0cc4d1', 1798606616354, 'value_set', '{"scope":"state","key":"number","json":"66"}', 2544111454);
INSERT INTO turnfold_events VALUES (4, 75, 1, '49e23c95067febee', 1798606616359, 'value_set', '{"scope":"state","key":"number","json":"67"}', 967825001);
INSERT INTO turnfold_events VALUES (4, 76, 1, '15a2fd131eabba84', 1798606616365, 'value_set', '{"scope":"state","key":"number","json":"68"}', 984274875);
INSERT INTO turnfold_events VALUES (4, 77, 1, '24e7448b9bfc3bbb', 1798606616370, 'value_set', '{"scope":"state","key":"number","json":"69"}', 2713762849);
INSERT INTO turnfold_events VALUES (4, 78, 1, '0da5379b1ec7d927', 1798606616379, 'value_set', '{"scope":"state","key":"number","json":"70"}', 398454086);
INSERT INTO turnfold_events VALUES (4, 79, 1, '05d6771993cc963f', 1798606616384, 'value_set', '{"scope":"state","key":"number","json":"71"}', 4264597456);
INSERT INTO turnfold_events VALUES (4, 80, 1, '3cfd07a11e775f4e', 1798606616390, 'value_set', '{"scope":"state","key":"number","json":"72"}', 1730135651);
INSERT INTO turnfold_events VALUES (4, 81, 1, 'a6868bcc4d648ea1', 1798606616396, 'value_set', '{"scope":"state","key":"number","json":"73"}', 2473865913);
INSERT INTO turnfold_events VALUES (4, 82, 1, '9d83065c4b829ed6', 1798606616400, 'value_set', '{"scope":"state","key":"number","json":"74"}', 903277453);
INSERT INTO turnfold_events VALUES (4, 83, 1, '97bd33946fb2a8e0', 1798606616407, 'value_set', '{"scope":"state","key":"number","json":"75"}', 3285657000);
INSERT INTO turnfold_events VALUES (4, 84, 1, '53f63fd9b4b32ad6', 1798606616412, 'value_set', '{"scope":"state","key":"number","json":"76"}', 2504891344);
INSERT INTO turnfold_events VALUES (4, 85, 1, 'e07ad219460cfdee', 1798606616417, 'value_set', '{"scope":"state","key":"number","json":"77"}', 739586497);
INSERT INTO turnfold_events VALUES (4, 86, 1, 'b8129d7b8e8b5ff5', 1798606616420, 'value_set', '{"scope":"state","key":"number","json":"78"}', 1780296623);
INSERT INTO turnfold_events VALUES (4, 87, 1, '7d5f217180a3a179', 1798606616427, 'value_set', '{"scope":"state","key":"number","json":"79"}', 2177706461);
INSERT INTO turnfold_events VALUES (4, 88, 1, 'd84462705bdbee0e', 1798606616433, 'value_set', '{"scope":"state","key":"number","json":"80"}', 2935941021);
INSERT INTO turnfold_events VALUES (4, 89, 1, '508359b003682e05', 1798606616436, 'value_set', '{"scope":"state","key":"number","json":"81"}', 3806989732);
INSERT INTO turnfold_events VALUES (4, 90, 1, '5e8bc8b48eff361f', 1798606616441, 'value_set', '{"scope":"state","key":"number","json":"82"}', 3591680675);
INSERT INTO turnfold_events VALUES (4, 91, 1, 'c2093852567653a3', 1798606616448, 'value_set', '{"scope":"state","key":"number","json":"83"}', 1246285545);
INSERT INTO turnfold_events VALUES (4, 92, 1, 'a61dec548c720d6c', 1798606616455, 'value_set', '{"scope":"state","key":"number","json":"84"}', 1795141974);
INSERT INTO turnfold_events VALUES (4, 93, 1, 'f039d89525d7e48a', 1798606616461, 'value_set', '{"scope":"state","key":"number","json":"85"}', 1025576174);
INSERT INTO turnfold_events VALUES (4, 94, 1, '2df8635b74903994', 1798606616467, 'value_set', '{"scope":"state","key":"number","json":"86"}', 910087357);
INSERT INTO turnfold_events VALUES (4, 95, 1, 'beaa5223e4af8021', 1798606616477, 'value_set', '{"scope":"state","key":"number","json":"87"}', 3083529213);
INSERT INTO turnfold_events VALUES (4, 96, 1, '4285786ab7fec009', 1798606616481, 'value_set', '{"scope":"state","key":"number","json":"88"}', 3207077799);
INSERT INTO turnfold_events VALUES (4, 97, 1, '33edf024b49e2c01', 1798606616489, 'value_set', '{"scope":"state","key":"number","json":"89"}', 559479471);
INSERT INTO turnfold_events VALUES (4, 98, 1, 'd801adbe8a761ca9', 1798606616497, 'value_set', '{"scope":"state","key":"number","json":"90"}', 3398760204);
INSERT INTO turnfold_events VALUES (4, 99, 1, '228cc7542d2a3524', 1798606616502, 'value_set', '{"scope":"state","key":"number","json":"91"}', 3490597884);
INSERT INTO turnfold_events VALUES (4, 100, 1, '9f95eef0d1287590', 1798606616513, 'value_set', '{"scope":"state","key":"number","json":"92"}', 4037779565);
INSERT INTO turnfold_events VALUES (4, 101, 1, '575bcf1829620f1e', 1798606616530, 'value_set', '{"scope":"state","key":"number","json":"93"}', 1019546325);
INSERT INTO turnfold_events VALUES (4, 102, 1, '31962af3a9936ff5', 1798606616535, 'value_set', '{"scope":"state","key":"number","json":"94"}', 2060760052);
INSERT INTO turnfold_events VALUES (4, 103, 1, '5a47d386b15d54ab', 1798606616540, 'value_set', '{"scope":"state","key":"number","json":"95"}', 3602001970);
INSERT INTO turnfold_events VALUES (4, 104, 1, 'adb633bccead1520', 1798606616548, 'value_set', '{"scope":"state","key":"number","json":"96"}', 1948492550);
INSERT INTO turnfold_events VALUES (4, 105, 1, '0c1d6eb2fa1aba5c', 1798606616553, 'value_set', '{"scope":"state","key":"number","json":"97"}', 2509586757);
INSERT INTO turnfold_events VALUES (4, 106, 1, '88ad173a41ef3147', 1798606616567, 'value_set', '{"scope":"state","key":"number","json":"98"}', 2551343272);
INSERT INTO turnfold_events VALUES (4, 107, 1, '071133c98ca9d842', 1798606616572, 'value_set', '{"scope":"state","key":"number","json":"99"}', 2546260791);
INSERT INTO turnfold_events VALUES (4, 108, 1, '772724e46b0966c0', 1798606616590, 'input_scheduled', '{"message":{"role":"user","parts":[{"type":"text","text":"Later"}]},"due_at":4102444800000,"guarded":{}}', 3794525264);
INSERT INTO turnfold_events VALUES (5, 1, 1, '8d7b1eacaa3b0c36', 1798606616607, 'group_topic_set', '{"topic":"shopping"}', 2800234349);
INSERT INTO turnfold_events VALUES (5, 2, 1, '1bab784d710e44e6', 1798606616607, 'group_line_added', '{"speaker":"Host","text":"What do we need?"}', 3030744920);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (1, 'guarded', 'conversation', 'ann', 11, 1798606615488, 1798606615648, 11, 11, 'idle', false, NULL);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (2, 'approval', 'conversation', 'ann', 7, 1798606615699, 1798606615748, 2, 7, 'awaiting_approval', false, NULL);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (3, 'unnamed', 'conversation', 'ann', 13, 1798606615783, 1798606615903, 2, 13, 'idle', false, NULL);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (4, 'long', 'conversation', 'ann', 108, 1798606615936, 1798606616590, 0, 108, 'idle', false, 4102444800000);
INSERT INTO turnfold_logs OVERRIDING SYSTEM VALUE VALUES (5, 'group', 'group', NULL, 2, 1798606616607, 1798606616607, 0, 2, 'idle', false, NULL);
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (1, NULL, 'user:ann', 'fact', 'unnamed', 'ann', 'entity', 'Ann likes cafés', 1798606615829, '873f94ee0ebb58de87d95938d81e1a6a', '''ann'':1 ''cafe'':3 ''like'':2');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (2, 1, 'user:ann', 'message', 'guarded', 'ann', 'user', 'My card is 4111111111111111', 1798606615499, '320bbc54eb6d88f4355d01927188ba75', '''4111111111111111'':4 ''card'':2');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (3, 1, 'user:ann', 'message', 'guarded', 'ann', 'user', 'Never mind', 1798606615596, '266a5f83c976bc7df2a2da69d549de93', '''mind'':2 ''never'':1');
INSERT INTO turnfold_memories OVERRIDING SYSTEM VALUE VALUES (4, 1, 'user:ann', 'message', 'guarded', 'ann', 'assistant', 'Hello.', 1798606615648, 'e310d3a2008da4005ca223eea9fd51c0', '''hello'':1');
INSERT INTO turnfold_snapshot_entries VALUES (4, 'bf68cef26ac295561da62266c792df44', '\x7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383630363631353935342c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2263616c6c73223a5b5d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383630363631353936327d7d', 1837395801);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'd6eb66cc1248071824f2e1209b504d1d', '\x31', 3855278512);
INSERT INTO turnfold_snapshot_entries VALUES (4, 'da46afe94f70e11d36d68da3394997c6', '\x33', 1602391300);
INSERT INTO turnfold_snapshots VALUES (4, '0.2.0', 100, '9f95eef0d1287590', 2932486001, '\x7b22736571223a3130302c226174223a313739383630363631363531332c2265706f6368223a342c227365747570223a7b22757365725f6964223a22616e6e222c22636f6e666967223a7b226e616d65223a2273686f70222c22746f6f6c73223a5b7b226e616d65223a22726566756e64222c226465736372697074696f6e223a22526566756e6420616e206f726465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226f726465725c223a7b5c22747970655c223a5c22696e74656765725c227d7d2c5c2272657175697265645c223a5b5c226f726465725c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2267756172646564223a747275657d2c7b226e616d65223a2272656d656d6265725f66616374222c226465736372697074696f6e223a2253617665206f6e6520666163742061626f7574207468652075736572206f7220746865697220776f726b2c20746f20726563616c6c206c617465722e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c22746578745c223a7b5c22747970655c223a5c22737472696e675c222c5c226d61784c656e6774685c223a323030302c5c226d696e4c656e6774685c223a312c5c226465736372697074696f6e5c223a5c2254686520666163742c20617320612073656e74656e63652074686174206d616b65732073656e7365206f6e20697473206f776e2e5c227d2c5c226b696e645c223a7b5c22656e756d5c223a5b5c226465636973696f6e5c222c5c22656e746974795c222c5c22707265666572656e63655c222c5c22726571756972656d656e745c225d2c5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c225768617420736f7274206f6620666163742069742069733b20656e7469747920636f766572732070656f706c652c20706c6163657320616e64207468696e67732e5c222c5c2264656661756c745c223a5c22656e746974795c227d7d2c5c2272657175697265645c223a5b5c22746578745c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563616c6c5f6661637473222c226465736372697074696f6e223a224c6f6f6b2075702073617665642066616374732e20496620746865726520617265206e6f6e652c20747279207365617263685f6d657373616765732e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f7264732074686174207468652066616374206d617920636f6e7461696e2e204c6561766520697420656d70747920666f7220746865206c61746573742066616374732e5c222c5c2264656661756c745c223a5c225c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f737420666163747320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a227365617263685f6d65737361676573222c226465736372697074696f6e223a22536561726368206561726c696572206d657373616765732077697468207468697320757365722c20776869636820796f75206d6179206e6f206c6f6e676572207365652e2042657374206d617463682066697273742e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c2271756572795c223a7b5c22747970655c223a5c22737472696e675c222c5c226465736372697074696f6e5c223a5c22576f726473207468617420746865206d657373616765206d617920636f6e7461696e2e5c227d2c5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c2272657175697265645c223a5b5c2271756572795c225d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d2c7b226e616d65223a22726563656e745f6d65737361676573222c226465736372697074696f6e223a224c69737420746865206c6174657374206d657373616765732077697468207468697320757365722066726f6d206265666f72652074686973207475726e2c20696e20746865206f7264657220736169642e222c22736368656d61223a227b5c22747970655c223a5c226f626a6563745c222c5c2270726f706572746965735c223a7b5c226c696d69745c223a7b5c22747970655c223a5c22696e74656765725c222c5c226d696e696d756d5c223a312c5c226d6178696d756d5c223a34302c5c226465736372697074696f6e5c223a5c22546865206d6f7374206d6573736167657320746f2072657475726e2e5c222c5c2264656661756c745c223a31307d7d2c5c226164646974696f6e616c50726f706572746965735c223a66616c73657d222c2272657065617461626c65223a747275657d5d2c22677561726473223a5b22696e707574225d7d2c226167656e74223a2273686f70222c2276616c756573223a227b5c226e756d6265725c223a39327d227d2c226c6173745f7475726e223a7b226e756d626572223a312c227374617274223a302c22737461727465645f6174223a313739383630363631353935342c22696e70757473223a5b335d2c227374657073223a312c2273746570223a7b22616e73776572223a7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d7d2c2263616c6c73223a5b5d2c2262696c6c223a7b227573616765223a7b22696e7075745f746f6b656e73223a313430302c226f75747075745f746f6b656e73223a327d7d2c22656e64696e67223a7b2270726f626c656d223a6e756c6c2c226167656e74223a2273686f70222c226d6f64656c223a227363726970746564222c22706f736974696f6e223a322c226174223a313739383630363631353936327d7d2c227475726e735f626567756e223a312c226261636b67726f756e64223a5b5d2c226368696c6472656e223a5b5d2c22686973746f7279223a7b226974656d73223a5b7b22726f6c65223a2275736572222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a224f6e65227d2c7b2274797065223a22696d616765222c2264617461223a226956424f5277304b47676f4141514944424155474277674a4367734d4451345045424553457851564668635947526f62484230654879416849694d6b4a53596e4b436b714b7977744c6938774d54497a4e4455324e7a67354f6a73385054342f5145464351305246526b64495355704c5445314f54314252556c4e5556565a5857466c6157317864586c396759574a6a5a47566d5a326870616d7473625735766348467963335231646e6434655870376648312b66344342676f4f456859614869496d4b6934794e6a6f2b516b5a4b546c4a57576c35695a6d7075636e5a36666f4b47696f36536c7071656f71617172724b32757237437873724f3074626133754c6d367537793976722f4177634c44784d584778386a4a7973764d7a633750304e4853303954563174665932647262334e3365332b44683475506b3565626e364f6e71362b7a7437752f7738664c7a39505832392f6a352b7676382f66372f222c226d656469615f74797065223a22696d6167652f706e67227d5d7d2c7b22726f6c65223a22617373697374616e74222c227061727473223a5b7b2274797065223a2274657874222c2274657874223a2246697273742e227d5d7d5d2c226c656e677468223a322c227475726e5f737461727473223a5b305d2c227375627374697475746573223a5b5d2c227265616461626c65223a5b5d2c22707265666978223a7b226564697465645f736571223a3130302c227369676e65645f66726f6d223a327d2c226163636570746564223a322c2273697a65223a343030392c22657374696d6174655f6572726f72223a3339397d2c2275706b656570223a7b227475726e735f756e64697374696c6c6564223a317d2c22746f74616c73223a7b22737461727465645f6174223a313739383630363631353933367d2c22736e617073686f745f736571223a3130307d');
INSERT INTO turnfold_version VALUES (2);
SELECT pg_catalog.setval('turnfold_logs_key_seq', 5, true);
SELECT pg_catalog.setval('turnfold_memories_key_seq', 4, true);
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

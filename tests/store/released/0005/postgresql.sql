CREATE TABLE about (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE answers (
    key text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    labels text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    trace_id text NOT NULL COLLATE pg_catalog."C",
    details text NOT NULL COLLATE pg_catalog."C",
    approved_by text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    rejected_by text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE chains (
    name text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    mac text NOT NULL COLLATE pg_catalog."C",
    seal text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE counters (
    key text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    used text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE deliveries (
    id text NOT NULL COLLATE pg_catalog."C",
    webhook text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C",
    error text COLLATE pg_catalog."C",
    attempts bigint NOT NULL,
    due_at bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE TABLE grants (
    id text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    rule text NOT NULL COLLATE pg_catalog."C",
    given_by text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    revoked_by text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    uses_left bigint
);
CREATE TABLE hits (
    key text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL,
    request_id text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE keys (
    id text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    note text NOT NULL COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    issuer_id text COLLATE pg_catalog."C",
    created_at bigint NOT NULL,
    expires_at bigint,
    revoked_at bigint
);
CREATE TABLE marks (
    run_id text NOT NULL COLLATE pg_catalog."C",
    digest text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE payloads (
    id bigint NOT NULL,
    request_id text NOT NULL COLLATE pg_catalog."C",
    trace_id text NOT NULL COLLATE pg_catalog."C",
    at bigint NOT NULL,
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE SEQUENCE payloads_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE payloads_id_seq OWNED BY payloads.id;
CREATE TABLE publications (
    id text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    revision text NOT NULL COLLATE pg_catalog."C",
    details text NOT NULL COLLATE pg_catalog."C",
    at bigint NOT NULL
);
CREATE TABLE records (
    id bigint NOT NULL,
    chain text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    at bigint NOT NULL,
    kind text NOT NULL COLLATE pg_catalog."C",
    agent_id text COLLATE pg_catalog."C",
    run_id text COLLATE pg_catalog."C",
    trace_id text COLLATE pg_catalog."C",
    request_id text COLLATE pg_catalog."C",
    parent_request_id text COLLATE pg_catalog."C",
    operation text COLLATE pg_catalog."C",
    disposition text COLLATE pg_catalog."C",
    mac text NOT NULL COLLATE pg_catalog."C",
    body text NOT NULL COLLATE pg_catalog."C"
);
CREATE SEQUENCE records_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE records_id_seq OWNED BY records.id;
CREATE TABLE repeats (
    key text NOT NULL COLLATE pg_catalog."C",
    fingerprint text NOT NULL COLLATE pg_catalog."C",
    request_id text NOT NULL COLLATE pg_catalog."C",
    deadline bigint NOT NULL
);
CREATE TABLE revisions (
    id text NOT NULL COLLATE pg_catalog."C",
    first_seen bigint NOT NULL,
    snapshot text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE runs (
    id text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    trace_id text NOT NULL COLLATE pg_catalog."C",
    ancestors text NOT NULL COLLATE pg_catalog."C",
    askers text NOT NULL COLLATE pg_catalog."C",
    request text NOT NULL COLLATE pg_catalog."C",
    context text NOT NULL COLLATE pg_catalog."C",
    labels text NOT NULL COLLATE pg_catalog."C",
    parent_request_id text COLLATE pg_catalog."C",
    standing text COLLATE pg_catalog."C",
    closed_by text COLLATE pg_catalog."C",
    marks bigint NOT NULL,
    opened_at bigint NOT NULL,
    active_at bigint NOT NULL
);
CREATE TABLE sessions (
    digest text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    key_id text NOT NULL COLLATE pg_catalog."C",
    expires_at bigint NOT NULL
);
CREATE TABLE shadow_facts (
    publication text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    fact text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE shadow_tallies (
    publication text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    operation text NOT NULL COLLATE pg_catalog."C",
    before text NOT NULL COLLATE pg_catalog."C",
    after text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    rule text NOT NULL COLLATE pg_catalog."C",
    calls bigint NOT NULL,
    example text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE summaries (
    request_id text NOT NULL COLLATE pg_catalog."C",
    text text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE suspensions (
    scope text NOT NULL COLLATE pg_catalog."C",
    target text NOT NULL COLLATE pg_catalog."C",
    by text NOT NULL COLLATE pg_catalog."C",
    reason text NOT NULL COLLATE pg_catalog."C",
    since bigint NOT NULL
);
CREATE TABLE tasks (
    run_id text NOT NULL COLLATE pg_catalog."C",
    trace_id text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    details text NOT NULL COLLATE pg_catalog."C",
    parent_run_id text COLLATE pg_catalog."C",
    key text COLLATE pg_catalog."C",
    holder text COLLATE pg_catalog."C",
    memory text COLLATE pg_catalog."C",
    background bigint NOT NULL,
    started_at bigint NOT NULL,
    changed_at bigint NOT NULL
);
ALTER TABLE ONLY payloads ALTER COLUMN id SET DEFAULT nextval('payloads_id_seq'::regclass);
ALTER TABLE ONLY records ALTER COLUMN id SET DEFAULT nextval('records_id_seq'::regclass);
INSERT INTO about VALUES ('key', '9989979a58c4bff3');
INSERT INTO alembic_version VALUES ('0005');
INSERT INTO approvals VALUES ('apr_1a2ce8d737de8028a23302a09', 'pending', 'b2f2284cae3e4c53931e532852a3b02e', 'support', 'run_1a2ce8d72c9ed21130c3acf05', '{"operation":"shop.refund","arguments":{"amount":150},"resources":["shop"],"request":["给张三退款","Copy li@corp.example too"],"context":{"tier":"gold"},"rule":"support#4","why":"shop.refund runs without approval only when \"amount\" is at most 100.","approvers":[["payments"]],"run_id":"run_1a2ce8d72c9ed21130c3acf05","request_id":"req_1a2ce8d7371bc77122fb9dbbc"}', '[]', '', NULL, 1799056800000000, 1799143200000000);
INSERT INTO approvals VALUES ('apr_1a2ce8d7386e68cf94bc984ae', 'approved', '7665205c491175cdbc26c8e41ed15341', 'support', 'run_1a2ce8d72c9ed21130c3acf05', '{"operation":"shop.refund","arguments":{"amount":160},"resources":["shop"],"request":["给张三退款","Copy li@corp.example too"],"context":{"tier":"gold"},"rule":"support#4","why":"shop.refund runs without approval only when \"amount\" is at most 100.","approvers":[["payments"]],"run_id":"run_1a2ce8d72c9ed21130c3acf05","request_id":"req_1a2ce8d7381d531c5e2bfb72e"}', '["bob"]', 'Checked', NULL, 1799056800000000, 1799143200000000);
INSERT INTO approvals VALUES ('apr_1a2ce8d739185c1270f59d458', 'rejected', '74de4d2a5e4628397103def52c16311c', 'support', 'run_1a2ce8d72c9ed21130c3acf05', '{"operation":"shop.refund","arguments":{"amount":170},"resources":["shop"],"request":["给张三退款","Copy li@corp.example too"],"context":{"tier":"gold"},"rule":"support#4","why":"shop.refund runs without approval only when \"amount\" is at most 100.","approvers":[["payments"]],"run_id":"run_1a2ce8d72c9ed21130c3acf05","request_id":"req_1a2ce8d738dabacdcbb11b826"}', '[]', 'Too much', 'bob', 1799056800000000, 1799143200000000);
INSERT INTO chains VALUES ('agent:newcomer', 4, 'f64dfe33ce887b55e389c1b535015377', '37ac27416e23ff3b3bdfd8a44ae8e1ee');
INSERT INTO chains VALUES ('directory', 4, 'a217468ad9fa31a29a2afbe11cb6956c', '7620a9ae7ad4d6da96eb81650f81eedb');
INSERT INTO chains VALUES ('agent:support', 44, 'db9bf1b11c8c64dfe9f13706d5cf88fa', '9f879dd843978b79f2711967c7b02183');
INSERT INTO chains VALUES ('agent:team:desk', 4, 'e1e85adbd50b3a2d37b6f316e31c3408', '55a28f601c495a769a5f686d45202ff3');
INSERT INTO chains VALUES ('control', 6, '1a1bf6fea442843cf8de79db21f3a1a4', '5f6c21e7b9c33f50da4738e84091de23');
INSERT INTO counters VALUES ('["support", "args.amount", "2027-01-04", null, null]', 'shop.refund', '100');
INSERT INTO grants VALUES ('grt_1a2ce8d73da81eef95f2df2aa', 'support', 'shop.close', '{"effect":"allow","operation":["shop.close"]}', 'alice', 'Incident', NULL, 1799056800000000, 1799143200000000, 1);
INSERT INTO grants VALUES ('grt_1a2ce8d73f808cc36e9b5e76b', 'support', 'shop.export', '{"effect":"allow","operation":["shop.export"]}', 'alice', 'Incident', 'alice', 1799056800000000, 1799143200000000, NULL);
INSERT INTO hits VALUES ('["support", "calls", "3600s", null, null]', 1799060400000000, 'req_1a2ce8d73a23f6809c6dc7509', 'shop.login');
INSERT INTO hits VALUES ('["support", "calls", "3600s", null, null]', 1799060400000000, 'req_1a2ce8d73b245cfae51d761b5', 'shop.login');
INSERT INTO keys VALUES ('key_1a2ce8d7f02ef1a2294ea701c', 'c2780a53ca90c188dc3e4c2b344a625fe942bdb9b53031c47711cd6b072d460b', 'agent', 'support', '', NULL, NULL, 1798761709314036, NULL, NULL);
INSERT INTO keys VALUES ('key_1a2ce8d83cee5bc684b8a72be', '4166342060804db37c92e22846e4a8f2dbc8528f1aa964fe771d166badd53a60', 'person', 'bob', '', NULL, NULL, 1798761710542530, NULL, NULL);
INSERT INTO marks VALUES ('run_1a2ce8d72c9ed21130c3acf05', 'f83f0b5a054b3cf3787d97ff8572baf6');
INSERT INTO marks VALUES ('run_1a2ce8d72c9ed21130c3acf05', 'c5c06ee5348c3bc6b1f9447c2e817088');
INSERT INTO marks VALUES ('run_1a2ce8d72c9ed21130c3acf05', '24fccb65826401caa228e2e9a5895bd6');
INSERT INTO marks VALUES ('run_1a2ce8d72c9ed21130c3acf05', '12bd82d0746e7da9f3869fd15562fc11');
INSERT INTO marks VALUES ('run_1a2ce8d74214ad099e5424433', 'f83f0b5a054b3cf3787d97ff8572baf6');
INSERT INTO marks VALUES ('run_1a2ce8d74214ad099e5424433', 'c5c06ee5348c3bc6b1f9447c2e817088');
INSERT INTO marks VALUES ('run_1a2ce8d74214ad099e5424433', '24fccb65826401caa228e2e9a5895bd6');
INSERT INTO marks VALUES ('run_1a2ce8d74214ad099e5424433', '12bd82d0746e7da9f3869fd15562fc11');
INSERT INTO marks VALUES ('run_1a2ce8d745a691ed88f512216', 'f83f0b5a054b3cf3787d97ff8572baf6');
INSERT INTO marks VALUES ('run_1a2ce8d745a691ed88f512216', 'c5c06ee5348c3bc6b1f9447c2e817088');
INSERT INTO marks VALUES ('run_1a2ce8d745a691ed88f512216', '24fccb65826401caa228e2e9a5895bd6');
INSERT INTO marks VALUES ('run_1a2ce8d745a691ed88f512216', '12bd82d0746e7da9f3869fd15562fc11');
INSERT INTO payloads VALUES (1, 'evt_1a2ce8d73153776461f802ccd', 'run_1a2ce8d72c9ed21130c3acf05', 1799056800000000, '{"text":"Let me look."}');
INSERT INTO payloads VALUES (2, 'req_1a2ce8d73309125898556b432', 'run_1a2ce8d72c9ed21130c3acf05', 1799056800000000, '{"name":"张三","email":"zhang@corp.example","page":"https://corp.example/C/1"}');
INSERT INTO payloads VALUES (3, 'req_1a2ce8d7355af38f8c01c4767', 'run_1a2ce8d72c9ed21130c3acf05', 1799056800000000, '"refunded 100"');
INSERT INTO payloads VALUES (4, 'req_1a2ce8d73a23f6809c6dc7509', 'run_1a2ce8d72c9ed21130c3acf05', 1799056800000000, '"welcome, ***"');
INSERT INTO payloads VALUES (5, 'req_1a2ce8d73b245cfae51d761b5', 'run_1a2ce8d72c9ed21130c3acf05', 1799056800000000, '"welcome, ***"');
INSERT INTO payloads VALUES (6, 'req_1a2ce8d73ddc3694638ebac5b', 'run_1a2ce8d72c9ed21130c3acf05', 1799056800000000, '"closed"');
INSERT INTO payloads VALUES (7, 'req_1a2ce8d7428fd0478a363fb41', 'run_1a2ce8d74214ad099e5424433', 1799056800000000, '{"name":"张三","email":"zhang@corp.example","page":"https://corp.example/C/1"}');
INSERT INTO payloads VALUES (8, 'req_1a2ce8d743ac85f4758203358', 'run_1a2ce8d74347f6a6e6c00b1cb', 1799056800000000, '"exported"');
INSERT INTO payloads VALUES (9, 'msg_1a2ce8d7450a5a25b281c15dc', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '"Look up 3"');
INSERT INTO payloads VALUES (10, 'msg_1a2ce8d745b999c07c81819a8', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '""');
INSERT INTO payloads VALUES (11, 'evt_1a2ce8d7469e6ff26c2d2a6db', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '{"model":"host:script","instructions":"","input":"Look up 3"}');
INSERT INTO payloads VALUES (12, 'req_1a2ce8d746bdc04a04c6562c5', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '{"name":"张三","email":"zhang@corp.example","page":"https://corp.example/C/1"}');
INSERT INTO payloads VALUES (13, 'evt_1a2ce8d749e2bea3325213522', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '{"model":"host:script","text":"Done."}');
INSERT INTO payloads VALUES (14, 'msg_1a2ce8d74a73a9c6793de4c1d', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '"Done."');
INSERT INTO payloads VALUES (15, 'msg_1a2ce8d74bfdfd372cd0e3fa7', 'run_1a2ce8d7447d76e873cdcbb8f', 1799056800000000, '"Done."');
INSERT INTO publications VALUES ('pub_1a2ce8d7913e7c6be41e08052', 'shadow', 'c9bb7ebe99fb06ea8c16', '{"author":"alice","commit":null,"note":"First","base":null,"approvers":[],"approved_by":[]}', 1798761707793981);
INSERT INTO records VALUES (1, 'directory', 1, 1799056800000000, 'chain', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '1a75edced49a9492e8d41a26dd0d4119', '{"name":"agent:support"}');
INSERT INTO records VALUES (2, 'agent:support', 1, 1799056800000000, 'run', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', NULL, NULL, NULL, NULL, '8f7e448daeb14189a7093104e7b73e69', '{"request":["给张三退款"],"context":{"tier":"gold"},"labels":[],"ancestors":[],"askers":[],"standing":false}');
INSERT INTO records VALUES (3, 'agent:support', 2, 1799056800000000, 'request', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', NULL, NULL, NULL, NULL, '698c471fd1549a38550186005c93dc30', '{"text":"Copy li@corp.example too"}');
INSERT INTO records VALUES (4, 'agent:support', 3, 1799056800000000, 'model', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'evt_1a2ce8d73153776461f802ccd', NULL, NULL, NULL, '3ade59db379da4c7964a3a52bafee373', '{"tokens":12,"payload":"d9696698d3dafb085bb6cc04ef7b1fb5"}');
INSERT INTO records VALUES (5, 'agent:support', 4, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d731bd7b47eb5a05d41', NULL, 'shop.fetch', 'allow', '7d190d560906035ad9c7d79147a39a40', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"url":"https://corp.example"},"resources":[["shop",null,"read",false,[]]],"action":"read","owner":"payments","resource":"shop","rules":["support#1"]}');
INSERT INTO records VALUES (6, 'agent:support', 5, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d731bd7b47eb5a05d41', NULL, NULL, NULL, '6c87110301ed9979ab339afe02d1299f', '{"status":"failed","latency_ms":4.432,"message":"shop.fetch failed: ValueError: no such page"}');
INSERT INTO records VALUES (7, 'agent:support', 6, 1799056800000000, 'labels', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', NULL, NULL, NULL, NULL, 'fffcedc5487895bf21f0d64ac3b51ef3', '{"labels":["pii"]}');
INSERT INTO records VALUES (8, 'agent:support', 7, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73309125898556b432', NULL, 'shop.customer', 'allow', 'fece6a658dbaad7d60ca86db2a57a51c', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"id":1},"resources":[["customer","1","read",false,[]]],"action":"read","owner":"payments","resource":"customer:1","rules":["support#1"],"new_labels":["pii"]}');
INSERT INTO records VALUES (9, 'agent:support', 8, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73309125898556b432', NULL, NULL, NULL, 'db9c9463e448a12031f03dc0488fdb98', '{"status":"done","latency_ms":2.847,"result_bytes":80,"payload":"4091d3ff05023996c1a4603b367763e8"}');
INSERT INTO records VALUES (10, 'agent:support', 9, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7349a9f8f7c3ffc92b', NULL, 'shop.fetch', 'deny', '6a7ffe0ff952de1e72186da5aac00fde', '{"reason":"denied_by_rule","revision":"33b535486b4a85290dd2","arguments":{"url":"https://corp.example"},"resources":[["shop",null,"read",false,[]]],"action":"read","owner":"payments","resource":"shop","rules":["support#2"],"message":"permission denied: support may not use shop.fetch when this run has seen data labelled pii."}');
INSERT INTO records VALUES (11, 'agent:support', 10, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d734d66a2a1b3855c2c', NULL, 'shop.nothing', 'deny', '6afe1cdec12a081eec3ed27f0ac1e741', '{"reason":"not_registered","revision":"33b535486b4a85290dd2","arguments":{},"resources":[],"message":"resource not registered: there is no operation \"shop.nothing\". Did you mean \"shop.login\"?"}');
INSERT INTO records VALUES (12, 'agent:support', 11, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7351fc0256eff89ed1', NULL, 'shop.refund', 'deny', 'b764aa3a47bd725f7286ae3f23e3cc43', '{"reason":"invalid_arguments","revision":"33b535486b4a85290dd2","arguments":{"amount":"many"},"resources":[],"action":"write","owner":"payments","message":"invalid arguments for shop.refund: \"amount\" must be an integer, not text.","fault":["invalid_arguments","\"amount\" must be an integer, not text."]}');
INSERT INTO records VALUES (13, 'agent:support', 12, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7355af38f8c01c4767', NULL, 'shop.refund', 'allow', 'd1f7797eeaa1c2080aa2fd13a61c817f', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"amount":100},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"cost":"0.5"}');
INSERT INTO records VALUES (14, 'agent:support', 13, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7355af38f8c01c4767', NULL, NULL, NULL, 'bd732b09f082876eac7c1964a258fc02', '{"status":"done","latency_ms":2.469,"result_bytes":14,"payload":"4347f5b248b64ff17892c2a0d9a65855"}');
INSERT INTO records VALUES (15, 'agent:support', 14, 1799056800000000, 'repeat', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7355af38f8c01c4767', NULL, NULL, NULL, 'ee5e3a18b2a13d65a214978cbfa43546', '{}');
INSERT INTO records VALUES (16, 'agent:support', 15, 1799056800000000, 'approval', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7371bc77122fb9dbbc', NULL, 'shop.refund', NULL, 'b48add2be0ebf604599240b03c1ce7d8', '{"id":"apr_1a2ce8d737de8028a23302a09","state":"pending","move":"ask","approvers":[["payments"]],"expires_at":"2027-01-05T10:00:00+00:00"}');
INSERT INTO records VALUES (17, 'agent:support', 16, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7371bc77122fb9dbbc', NULL, 'shop.refund', 'ask', 'e86f72fdc47eca136fa3790f7c6b8815', '{"reason":"needs_approval","revision":"33b535486b4a85290dd2","arguments":{"amount":150},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"message":"approval needed: shop.refund runs without approval only when \"amount\" is at most 100. Nothing has run. The request has gone to payments. Tell the user, and make the very same call again once they have answered.","approval_id":"apr_1a2ce8d737de8028a23302a09"}');
INSERT INTO records VALUES (18, 'agent:support', 17, 1799056800000000, 'approval', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7381d531c5e2bfb72e', NULL, 'shop.refund', NULL, '53e44e33a367d0d399737420c667df09', '{"id":"apr_1a2ce8d7386e68cf94bc984ae","state":"pending","move":"ask","approvers":[["payments"]],"expires_at":"2027-01-05T10:00:00+00:00"}');
INSERT INTO records VALUES (19, 'agent:support', 18, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7381d531c5e2bfb72e', NULL, 'shop.refund', 'ask', '4391b6a8599674f4c44291689268eadd', '{"reason":"needs_approval","revision":"33b535486b4a85290dd2","arguments":{"amount":160},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"message":"approval needed: shop.refund runs without approval only when \"amount\" is at most 100. Nothing has run. The request has gone to payments. Tell the user, and make the very same call again once they have answered.","approval_id":"apr_1a2ce8d7386e68cf94bc984ae"}');
INSERT INTO records VALUES (20, 'agent:support', 19, 1799056800000000, 'approval', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d738dabacdcbb11b826', NULL, 'shop.refund', NULL, 'ac71e5526278bfb1efa44635bd016436', '{"id":"apr_1a2ce8d739185c1270f59d458","state":"pending","move":"ask","approvers":[["payments"]],"expires_at":"2027-01-05T10:00:00+00:00"}');
INSERT INTO records VALUES (46, 'agent:newcomer', 4, 1799056800000000, 'close', 'newcomer', 'run_1a2ce8d74347f6a6e6c00b1cb', 'run_1a2ce8d74347f6a6e6c00b1cb', NULL, NULL, NULL, NULL, 'f64dfe33ce887b55e389c1b535015377', '{"by":"host"}');
INSERT INTO records VALUES (47, 'directory', 4, 1799056800000000, 'chain', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'a217468ad9fa31a29a2afbe11cb6956c', '{"name":"agent:team:desk"}');
INSERT INTO records VALUES (21, 'agent:support', 20, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d738dabacdcbb11b826', NULL, 'shop.refund', 'ask', '971e052228e028c5c4f01522fc0f4ba4', '{"reason":"needs_approval","revision":"33b535486b4a85290dd2","arguments":{"amount":170},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"message":"approval needed: shop.refund runs without approval only when \"amount\" is at most 100. Nothing has run. The request has gone to payments. Tell the user, and make the very same call again once they have answered.","approval_id":"apr_1a2ce8d739185c1270f59d458"}');
INSERT INTO records VALUES (22, 'agent:support', 21, 1799056800000000, 'approval', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d7381d531c5e2bfb72e', NULL, 'shop.refund', NULL, '1c56925645497ee4238d83464e266225', '{"id":"apr_1a2ce8d7386e68cf94bc984ae","state":"approved","move":"approve","by":"bob","reason":"Checked"}');
INSERT INTO records VALUES (23, 'agent:support', 22, 1799056800000000, 'approval', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d738dabacdcbb11b826', NULL, 'shop.refund', NULL, 'db662573e4bf4130ac0d905bba916e14', '{"id":"apr_1a2ce8d739185c1270f59d458","state":"rejected","move":"reject","by":"bob","reason":"Too much"}');
INSERT INTO records VALUES (24, 'agent:support', 23, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73a23f6809c6dc7509', NULL, 'shop.login', 'allow', '871cbed848e004d49fa8ec8c74de00ce', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"password":"***"},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#1"],"masked":true}');
INSERT INTO records VALUES (25, 'agent:support', 24, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73a23f6809c6dc7509', NULL, NULL, NULL, 'd62bdd9d0e192a24f1fb2744dd60ce90', '{"status":"done","latency_ms":3.041,"result_bytes":14,"payload":"2aa0333b5bff14fcc90b9f0d0c631a86"}');
INSERT INTO records VALUES (26, 'agent:support', 25, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73b245cfae51d761b5', NULL, 'shop.login', 'allow', '7fa5d9ba4cafa0d4c83932b83d0e6b87', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"password":"***"},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#1"],"masked":true}');
INSERT INTO records VALUES (27, 'agent:support', 26, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73b245cfae51d761b5', NULL, NULL, NULL, '4ffec9ca1debf3fb3b481ca12b7822be', '{"status":"done","latency_ms":3.438,"result_bytes":14,"payload":"fa47f7d00abd100798e6888bb4087af3"}');
INSERT INTO records VALUES (28, 'agent:support', 27, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73be3fac8ce0a61b81', NULL, 'shop.mail', 'allow', '6a9556dceda81d1eaf342087e45b2fd3', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"to":"zhang@corp.example","body":"Hello"},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#3"],"external":true}');
INSERT INTO records VALUES (29, 'agent:support', 28, 1799056800000000, 'grant', 'support', NULL, NULL, NULL, NULL, 'shop.close', NULL, 'a47d4396c92d6f1e97e0317fb99578ff', '{"id":"grt_1a2ce8d73da81eef95f2df2aa","by":"alice","reason":"Incident","rule":{"effect":"allow","operation":["shop.close"]},"expires_at":"2027-01-05T10:00:00+00:00","uses":2}');
INSERT INTO records VALUES (30, 'agent:support', 29, 1799056800000000, 'call', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73ddc3694638ebac5b', NULL, 'shop.close', 'allow', '062c81db4359cce54b26efbce0ec64d3', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"ticket":1},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["grt_1a2ce8d73da81eef95f2df2aa"],"grants":["grt_1a2ce8d73da81eef95f2df2aa"]}');
INSERT INTO records VALUES (31, 'agent:support', 30, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d72c9ed21130c3acf05', 'run_1a2ce8d72c9ed21130c3acf05', 'req_1a2ce8d73ddc3694638ebac5b', NULL, NULL, NULL, 'bbc7e3dee3185bba2a78d785ba19d1d0', '{"status":"done","latency_ms":1.915,"result_bytes":8,"payload":"ae7687c5a5b3edd2c76dd71190249da2"}');
INSERT INTO records VALUES (32, 'agent:support', 31, 1799056800000000, 'grant', 'support', NULL, NULL, NULL, NULL, 'shop.export', NULL, 'e3e6a0364f73193f08ca08f106e398cc', '{"id":"grt_1a2ce8d73f808cc36e9b5e76b","by":"alice","reason":"Incident","rule":{"effect":"allow","operation":["shop.export"]},"expires_at":"2027-01-05T10:00:00+00:00","uses":null}');
INSERT INTO records VALUES (33, 'agent:support', 32, 1799056800000000, 'revoke', 'support', NULL, NULL, NULL, NULL, 'shop.export', NULL, 'f60cdd9da7fd2c69d925ab6c3d479939', '{"id":"grt_1a2ce8d73f808cc36e9b5e76b","by":"alice"}');
INSERT INTO records VALUES (34, 'directory', 2, 1799056800000000, 'chain', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'b00bdc7e236f6c95d672c897f09e4f7b', '{"name":"control"}');
INSERT INTO records VALUES (35, 'control', 1, 1799056800000000, 'suspend', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'b2b3231ec7e650bb7c8f906a68328a76', '{"scope":"agent","target":"stopped","by":"alice","reason":"Looping"}');
INSERT INTO records VALUES (36, 'control', 2, 1799056800000000, 'suspend', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '09545d3cae67a4b8b9a91a36eb6bc980', '{"scope":"operation","target":"shop.mail","by":"alice","reason":""}');
INSERT INTO records VALUES (37, 'control', 3, 1799056800000000, 'resume', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '77c0a4ccddfaa39cd5dca30765598f1d', '{"scope":"operation","target":"shop.mail","by":"alice"}');
INSERT INTO records VALUES (38, 'agent:support', 33, 1799056800000000, 'run', 'support', 'run_1a2ce8d74214ad099e5424433', 'run_1a2ce8d74214ad099e5424433', NULL, NULL, NULL, NULL, '625b52c571c2bc390fb7e0ff21f14c99', '{"request":[],"context":{},"labels":[],"ancestors":[],"askers":[],"standing":true}');
INSERT INTO records VALUES (39, 'agent:support', 34, 1799056800000000, 'labels', 'support', 'run_1a2ce8d74214ad099e5424433', 'run_1a2ce8d74214ad099e5424433', NULL, NULL, NULL, NULL, '0cc8d13082d1632d3fd08cce604207f0', '{"labels":["pii"]}');
INSERT INTO records VALUES (40, 'agent:support', 35, 1799056800000000, 'call', 'support', 'run_1a2ce8d74214ad099e5424433', 'run_1a2ce8d74214ad099e5424433', 'req_1a2ce8d7428fd0478a363fb41', NULL, 'shop.customer', 'allow', 'fef38fa72bf3e7acc1fbf1b92b4d7c7e', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"id":2},"resources":[["customer","2","read",false,[]]],"action":"read","owner":"payments","resource":"customer:2","rules":["support#1"],"new_labels":["pii"]}');
INSERT INTO records VALUES (41, 'agent:support', 36, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d74214ad099e5424433', 'run_1a2ce8d74214ad099e5424433', 'req_1a2ce8d7428fd0478a363fb41', NULL, NULL, NULL, '9bb81454e4e74215efe6831cb6919265', '{"status":"done","latency_ms":2.802,"result_bytes":80,"payload":"52570f63bc9caa471ce6483f0844faaf"}');
INSERT INTO records VALUES (42, 'directory', 3, 1799056800000000, 'chain', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '8ad47c782b4df3cc885c10eb25fb3c77', '{"name":"agent:newcomer"}');
INSERT INTO records VALUES (43, 'agent:newcomer', 1, 1799056800000000, 'run', 'newcomer', 'run_1a2ce8d74347f6a6e6c00b1cb', 'run_1a2ce8d74347f6a6e6c00b1cb', NULL, NULL, NULL, NULL, '8f14197483413ba197aad2869a6e0ed9', '{"request":[],"context":{},"labels":[],"ancestors":[],"askers":[],"standing":false}');
INSERT INTO records VALUES (44, 'agent:newcomer', 2, 1799056800000000, 'call', 'newcomer', 'run_1a2ce8d74347f6a6e6c00b1cb', 'run_1a2ce8d74347f6a6e6c00b1cb', 'req_1a2ce8d743ac85f4758203358', NULL, 'shop.export', 'allow', 'a579119637a9bb9318ef6315730f40fb', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{},"resources":[["shop",null,"read",false,[]]],"action":"read","owner":"payments","resource":"shop","rules":["observe_until"],"observed":true}');
INSERT INTO records VALUES (45, 'agent:newcomer', 3, 1799056800000000, 'outcome', 'newcomer', 'run_1a2ce8d74347f6a6e6c00b1cb', 'run_1a2ce8d74347f6a6e6c00b1cb', 'req_1a2ce8d743ac85f4758203358', NULL, NULL, NULL, '1e6918fd61b5daaff14c1ee3d5324aea', '{"status":"done","latency_ms":0.993,"result_bytes":10,"payload":"d87bfe81fbdaaa4272f83f771f362240"}');
INSERT INTO records VALUES (48, 'agent:team:desk', 1, 1799056800000000, 'run', 'team:desk', 'run_1a2ce8d7447d76e873cdcbb8f', 'run_1a2ce8d7447d76e873cdcbb8f', NULL, NULL, NULL, NULL, '976339315a03529485ad2913bf729713', '{"request":["Look up 3"],"context":{},"labels":[],"ancestors":[],"askers":[],"standing":false}');
INSERT INTO records VALUES (49, 'agent:team:desk', 2, 1799056800000000, 'message', 'team:desk', 'run_1a2ce8d7447d76e873cdcbb8f', 'run_1a2ce8d7447d76e873cdcbb8f', 'msg_1a2ce8d7450a5a25b281c15dc', NULL, NULL, NULL, '70c34b26ed6dc0f710371dda701ad6e9', '{"type":"task","sender":"user","recipient":"team:desk","parent_id":null,"payload":"408fd1bdf73f9a9adac4f286c9244dcb"}');
INSERT INTO records VALUES (50, 'agent:support', 37, 1799056800000000, 'run', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', NULL, NULL, NULL, NULL, '019293ebe2cc421498bc617f97cecd82', '{"request":[],"context":{},"labels":[],"ancestors":["run_1a2ce8d7447d76e873cdcbb8f"],"askers":[],"standing":false}');
INSERT INTO records VALUES (51, 'agent:support', 38, 1799056800000000, 'message', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'msg_1a2ce8d745b999c07c81819a8', NULL, NULL, NULL, 'f77fcfbb097617c20fbf6193abbec01a', '{"type":"task","sender":"team:desk","recipient":"support","parent_id":"msg_1a2ce8d7450a5a25b281c15dc","payload":"5d4df1bfe9e5aa8636569fa9c32d3164"}');
INSERT INTO records VALUES (52, 'agent:support', 39, 1799056800000000, 'model', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'evt_1a2ce8d7469e6ff26c2d2a6db', NULL, NULL, NULL, '92d45d43c6a40893f98ddbc9edb267f7', '{"tokens":0,"payload":"4247a3a435489810542fa7b2928437af"}');
INSERT INTO records VALUES (53, 'agent:support', 40, 1799056800000000, 'labels', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', NULL, NULL, NULL, NULL, 'b078fb819b8e391f7f2a9c10d87dc9fd', '{"labels":["pii"]}');
INSERT INTO records VALUES (54, 'agent:support', 41, 1799056800000000, 'call', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'req_1a2ce8d746bdc04a04c6562c5', NULL, 'shop.customer', 'allow', '96d48905f55f9711c91d9faa50e87814', '{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"id":3},"resources":[["customer","3","read",false,[]]],"action":"read","owner":"payments","resource":"customer:3","rules":["support#1"],"new_labels":["pii"],"prompted_by":"evt_1a2ce8d7469e6ff26c2d2a6db"}');
INSERT INTO records VALUES (55, 'agent:support', 42, 1799056800000000, 'outcome', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'req_1a2ce8d746bdc04a04c6562c5', NULL, NULL, NULL, '8ec4fcdccd5713f1405e51f2c9e36792', '{"status":"done","latency_ms":3.155,"result_bytes":80,"payload":"4f258e46163925f8168dcbdcaa2c3368"}');
INSERT INTO records VALUES (56, 'agent:support', 43, 1799056800000000, 'model', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'evt_1a2ce8d749e2bea3325213522', NULL, NULL, NULL, '7a5901794061c6e2cf3799bc8e5c14af', '{"tokens":0,"payload":"f3ff9d1398a985202a3665781b98158a"}');
INSERT INTO records VALUES (57, 'agent:support', 44, 1799056800000000, 'message', 'support', 'run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'msg_1a2ce8d74a73a9c6793de4c1d', NULL, NULL, NULL, 'db9bf1b11c8c64dfe9f13706d5cf88fa', '{"type":"result","sender":"support","recipient":"team:desk","parent_id":"msg_1a2ce8d745b999c07c81819a8","payload":"333b4124537ed4e574cf9a9b964686f4"}');
INSERT INTO records VALUES (58, 'agent:team:desk', 3, 1799056800000000, 'labels', 'team:desk', 'run_1a2ce8d7447d76e873cdcbb8f', 'run_1a2ce8d7447d76e873cdcbb8f', NULL, NULL, NULL, NULL, '862a53b260404849788011999e98f7b6', '{"labels":["pii"]}');
INSERT INTO records VALUES (59, 'agent:team:desk', 4, 1799056800000000, 'message', 'team:desk', 'run_1a2ce8d7447d76e873cdcbb8f', 'run_1a2ce8d7447d76e873cdcbb8f', 'msg_1a2ce8d74bfdfd372cd0e3fa7', NULL, NULL, NULL, 'e1e85adbd50b3a2d37b6f316e31c3408', '{"type":"result","sender":"team:desk","recipient":"user","parent_id":"msg_1a2ce8d7450a5a25b281c15dc","payload":"07ec43118afc6b00acbaac7e740f603b"}');
INSERT INTO records VALUES (60, 'control', 4, 1798761707793981, 'publication', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'c99aa5bb471b3dbca3f96593409a9dcb', '{"id":"pub_1a2ce8d7913e7c6be41e08052","state":"shadow","revision":"c9bb7ebe99fb06ea8c16","author":"alice","commit":null,"note":"First","base":null,"approvers":[],"approved_by":[],"deed":"shadow","by":"alice","said":""}');
INSERT INTO records VALUES (61, 'control', 5, 1798761709314036, 'key', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '87686f1e358c1b89a97b5c513969a176', '{"id":"key_1a2ce8d7f02ef1a2294ea701c","move":"create","kind":"agent","name":"support","note":"","issuer_id":null,"expires_at":null}');
INSERT INTO records VALUES (62, 'control', 6, 1798761710542530, 'key', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '1a1bf6fea442843cf8de79db21f3a1a4', '{"id":"key_1a2ce8d83cee5bc684b8a72be","move":"create","kind":"person","name":"bob","note":"","issuer_id":null,"expires_at":null}');
INSERT INTO repeats VALUES ('51aecfe59c40f7f5062cbcc74c9b8094', '90df24add30a1508a3c18c2440b0d1df', 'req_1a2ce8d7355af38f8c01c4767', 1799056825000000);
INSERT INTO repeats VALUES ('5166e26891600262f420f04a4052c588', '89071f6bb1734e131436d3d31fb5d94b', 'req_1a2ce8d746bdc04a04c6562c5', 1799056825000000);
INSERT INTO revisions VALUES ('33b535486b4a85290dd2', 1799056800000000, '{"people": {"alice": {"groups": ["payments"], "admin": true}, "bob": {"groups": ["payments"]}}, "tools": {"shop": {"name": "shop", "owner": "payments", "adapter": "python", "config": {"module": "shop.py"}, "operations": {"customer": {"action": "read", "description": "", "parameters": {"properties": {"id": {"type": "integer"}}, "required": ["id"], "type": "object"}, "resources": ["customer:{id}"], "labels": ["pii"]}, "mail": {"action": "write", "description": "", "parameters": {"properties": {"to": {"type": "string"}, "body": {"default": "Hello", "type": "string"}}, "required": ["to"], "type": "object"}}, "fetch": {"action": "read", "description": "", "parameters": {"properties": {"url": {"type": "string"}}, "required": ["url"], "type": "object"}}, "refund": {"action": "write", "description": "", "parameters": {"properties": {"amount": {"type": "integer"}}, "required": ["amount"], "type": "object"}, "cost": "0.5"}, "login": {"action": "write", "description": "", "parameters": {"properties": {"password": {"type": "string"}}, "required": ["password"], "type": "object"}, "secret": ["password"]}, "close": {"action": "write", "description": "", "parameters": {"properties": {"ticket": {"type": "integer"}}, "required": ["ticket"], "type": "object"}}, "export": {"action": "read", "description": "", "parameters": {"properties": {}, "type": "object"}}}}}, "agents": {"support": {"id": "support", "policies": [{"effect": "allow", "where": "reachgate.yaml:21", "operation": ["shop.customer", "shop.fetch", "shop.login"]}, {"effect": "deny", "when": {"seen": ["pii"]}, "where": "reachgate.yaml:22", "operation": ["shop.fetch"]}, {"effect": "allow", "constraints": {"to": {"from": ["request", "shop.customer"]}, "body": {"links": {"from": ["shop.customer"]}}}, "where": "reachgate.yaml:23", "operation": ["shop.mail"]}, {"effect": "allow", "constraints": {"amount": {"max": 100}}, "when": {"context": {"tier": {"in": ["gold"]}}, "after": [{"operation": "shop.customer"}]}, "otherwise": "ask", "where": "reachgate.yaml:26", "operation": ["shop.refund"]}], "limits": [{"operation": ["shop.refund"], "budget": "500/day", "sum": "args.amount"}, {"operation": ["shop.login"], "rate": "2/hour"}]}, "newcomer": {"id": "newcomer", "observe_until": "2027-01-20"}, "stopped": {"id": "stopped", "policies": [{"effect": "allow", "where": "reachgate.yaml:37", "operation": ["shop.fetch"]}]}}, "teams": {"desk": {"id": "desk", "steps": [{"agent": "support"}]}}}');
INSERT INTO revisions VALUES ('c9bb7ebe99fb06ea8c16', 1798761707793981, '{"people": {"alice": {"groups": ["payments"], "admin": true}, "bob": {"groups": ["payments"]}}, "tools": {"shop": {"name": "shop", "owner": "payments", "adapter": "python", "config": {"module": "shop.py"}, "operations": {"customer": {"action": "read", "description": "", "parameters": {"properties": {"id": {"type": "integer"}}, "required": ["id"], "type": "object"}, "resources": ["customer:{id}"], "labels": ["pii"]}, "mail": {"action": "write", "description": "", "parameters": {"properties": {"to": {"type": "string"}, "body": {"default": "Hello", "type": "string"}}, "required": ["to"], "type": "object"}}, "fetch": {"action": "read", "description": "", "parameters": {"properties": {"url": {"type": "string"}}, "required": ["url"], "type": "object"}}, "refund": {"action": "write", "description": "", "parameters": {"properties": {"amount": {"type": "integer"}}, "required": ["amount"], "type": "object"}, "cost": "0.5"}, "login": {"action": "write", "description": "", "parameters": {"properties": {"password": {"type": "string"}}, "required": ["password"], "type": "object"}, "secret": ["password"]}, "close": {"action": "write", "description": "", "parameters": {"properties": {"ticket": {"type": "integer"}}, "required": ["ticket"], "type": "object"}}, "export": {"action": "read", "description": "", "parameters": {"properties": {}, "type": "object"}}}}}, "agents": {"support": {"id": "support", "policies": [{"effect": "allow", "where": "reachgate.yaml:21", "operation": ["shop.customer", "shop.fetch", "shop.login"]}, {"effect": "deny", "when": {"seen": ["pii"]}, "where": "reachgate.yaml:22", "operation": ["shop.fetch"]}, {"effect": "allow", "constraints": {"to": {"from": ["request", "shop.customer"]}, "body": {"links": {"from": ["shop.customer"]}}}, "where": "reachgate.yaml:23", "operation": ["shop.mail"]}, {"effect": "allow", "constraints": {"amount": {"max": 100}}, "when": {"context": {"tier": {"in": ["gold"]}}, "after": [{"operation": "shop.customer"}]}, "otherwise": "ask", "where": "reachgate.yaml:26", "operation": ["shop.refund"]}], "limits": [{"operation": ["shop.refund"], "budget": "500/day", "sum": "args.amount"}, {"operation": ["shop.login"], "rate": "2/hour"}]}, "newcomer": {"id": "newcomer", "observe_until": "2027-01-20"}, "stopped": {"id": "stopped", "policies": [{"effect": "allow", "where": "reachgate.yaml:37", "operation": ["shop.fetch"]}]}, "another": {"id": "another"}}, "teams": {"desk": {"id": "desk", "steps": [{"agent": "support"}]}}}');
INSERT INTO runs VALUES ('run_1a2ce8d72c9ed21130c3acf05', 'support', 'run_1a2ce8d72c9ed21130c3acf05', '[]', '[]', '["给张三退款","Copy li@corp.example too"]', '{"tier":"gold"}', '["pii"]', NULL, NULL, NULL, 4, 1799056800000000, 1799056800000000);
INSERT INTO runs VALUES ('run_1a2ce8d74214ad099e5424433', 'support', 'run_1a2ce8d74214ad099e5424433', '[]', '[]', '[]', '{}', '["pii"]', NULL, '282295922010359b1c618f66f1b5db78', NULL, 4, 1799056800000000, 1799056800000000);
INSERT INTO runs VALUES ('run_1a2ce8d74347f6a6e6c00b1cb', 'newcomer', 'run_1a2ce8d74347f6a6e6c00b1cb', '[]', '[]', '[]', '{}', '[]', NULL, NULL, 'host', 0, 1799056800000000, 1799056800000000);
INSERT INTO runs VALUES ('run_1a2ce8d745a691ed88f512216', 'support', 'run_1a2ce8d7447d76e873cdcbb8f', '["run_1a2ce8d7447d76e873cdcbb8f"]', '[]', '[]', '{}', '["pii"]', NULL, NULL, NULL, 4, 1799056800000000, 1799056800000000);
INSERT INTO runs VALUES ('run_1a2ce8d7447d76e873cdcbb8f', 'team:desk', 'run_1a2ce8d7447d76e873cdcbb8f', '[]', '[]', '["Look up 3"]', '{}', '["pii"]', NULL, NULL, NULL, 0, 1799056800000000, 1799056800000000);
INSERT INTO suspensions VALUES ('agent', 'stopped', 'alice', 'Looping', 1799056800000000);
INSERT INTO tasks VALUES ('run_1a2ce8d745a691ed88f512216', 'run_1a2ce8d7447d76e873cdcbb8f', 'support', 'step', 'done', '{"message_id":"msg_1a2ce8d745b999c07c81819a8","sender":"team:desk","model":"host:script","timeout":60.0,"message":"","approvals":[],"tokens":0,"plan":{}}', 'run_1a2ce8d7447d76e873cdcbb8f', 'run_1a2ce8d7447d76e873cdcbb8f 0', NULL, 'Is/ZlAax/DjpmULPrpQU59HdcqFoo9QsRQ4KOEicchyBEG4=', 0, 1799056800000000, 1799056800000000);
INSERT INTO tasks VALUES ('run_1a2ce8d7447d76e873cdcbb8f', 'run_1a2ce8d7447d76e873cdcbb8f', 'team:desk', 'team', 'done', '{"message_id":"msg_1a2ce8d7450a5a25b281c15dc","sender":"user","model":"host:script","timeout":null,"message":"","approvals":[],"tokens":0,"plan":{"mode":"sequential","steps":[{"agent":"support","task":"","needs":[],"timeout":60.0}],"router_model":null,"router_timeout":60.0,"chosen":null}}', NULL, NULL, NULL, '94QOqEg0l/O63WjgBrt6Dr3LwFI75aQKlB5kQVMiT+LO4YQ=', 0, 1799056800000000, 1799056800000000);
SELECT pg_catalog.setval('payloads_id_seq', 15, true);
SELECT pg_catalog.setval('records_id_seq', 62, true);
ALTER TABLE ONLY about
    ADD CONSTRAINT about_pkey PRIMARY KEY (name);
ALTER TABLE ONLY alembic_version
    ADD CONSTRAINT alembic_version_pkey PRIMARY KEY (version_num);
ALTER TABLE ONLY answers
    ADD CONSTRAINT answers_pkey PRIMARY KEY (key);
ALTER TABLE ONLY approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);
ALTER TABLE ONLY chains
    ADD CONSTRAINT chains_pkey PRIMARY KEY (name);
ALTER TABLE ONLY counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (key, operation);
ALTER TABLE ONLY deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (id);
ALTER TABLE ONLY grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (id);
ALTER TABLE ONLY hits
    ADD CONSTRAINT hits_pkey PRIMARY KEY (key, expires_at, request_id);
ALTER TABLE ONLY keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (run_id, digest);
ALTER TABLE ONLY payloads
    ADD CONSTRAINT payloads_pkey PRIMARY KEY (id);
ALTER TABLE ONLY publications
    ADD CONSTRAINT publications_pkey PRIMARY KEY (id);
ALTER TABLE ONLY records
    ADD CONSTRAINT records_pkey PRIMARY KEY (id);
ALTER TABLE ONLY repeats
    ADD CONSTRAINT repeats_pkey PRIMARY KEY (key);
ALTER TABLE ONLY revisions
    ADD CONSTRAINT revisions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY shadow_facts
    ADD CONSTRAINT shadow_facts_pkey PRIMARY KEY (publication, run_id, kind, fact);
ALTER TABLE ONLY shadow_tallies
    ADD CONSTRAINT shadow_tallies_pkey PRIMARY KEY (publication, agent_id, operation, before, after, reason, rule);
ALTER TABLE ONLY summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (request_id);
ALTER TABLE ONLY suspensions
    ADD CONSTRAINT suspensions_pkey PRIMARY KEY (scope, target);
ALTER TABLE ONLY tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (run_id);
CREATE INDEX approvals_by_call ON approvals USING btree (fingerprint);
CREATE INDEX approvals_by_state ON approvals USING btree (state, agent_id, expires_at);
CREATE INDEX approvals_by_time ON approvals USING btree (created_at);
CREATE INDEX calls_by_time ON records USING btree (at, disposition, agent_id, operation) WHERE (disposition IS NOT NULL);
CREATE INDEX deliveries_by_time ON deliveries USING btree (due_at);
CREATE INDEX grants_by_agent ON grants USING btree (agent_id, expires_at);
CREATE UNIQUE INDEX keys_by_digest ON keys USING btree (digest);
CREATE INDEX keys_by_expiry ON keys USING btree (kind, expires_at);
CREATE UNIQUE INDEX payloads_by_request ON payloads USING btree (request_id);
CREATE INDEX publications_by_state ON publications USING btree (state);
CREATE INDEX records_by_parent ON records USING btree (parent_request_id) WHERE (parent_request_id IS NOT NULL);
CREATE INDEX records_by_request ON records USING btree (request_id);
CREATE INDEX records_by_time ON records USING btree (at);
CREATE INDEX records_by_trace ON records USING btree (trace_id);
CREATE UNIQUE INDEX records_in_chain ON records USING btree (chain, seq);
CREATE INDEX refusals_by_time ON records USING btree (at) WHERE (disposition = 'deny'::text);
CREATE INDEX runs_by_time ON runs USING btree (opened_at);
CREATE INDEX runs_by_trace ON runs USING btree (trace_id);
CREATE UNIQUE INDEX runs_standing ON runs USING btree (standing) WHERE (standing IS NOT NULL);
CREATE INDEX tasks_by_key ON tasks USING btree (key) WHERE (key IS NOT NULL);
CREATE INDEX tasks_by_state ON tasks USING btree (state, background);
CREATE INDEX tasks_by_trace ON tasks USING btree (trace_id);
CREATE INDEX tasks_remembering ON tasks USING btree (changed_at) WHERE (memory IS NOT NULL);

BEGIN TRANSACTION;
CREATE TABLE about (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "about" VALUES('key','9989979a58c4bff3');
CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL PRIMARY KEY);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE answers (
	"key" TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	labels TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE approvals (
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	agent_id TEXT NOT NULL, 
	trace_id TEXT NOT NULL, 
	details TEXT NOT NULL, 
	approved_by TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	rejected_by TEXT, 
	created_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "approvals" VALUES('apr_1a2ce8d5388643583917aebe7','pending','b2f2284cae3e4c53931e532852a3b02e','support','run_1a2ce8d53110d253d4d9d5318','{"operation":"shop.refund","arguments":{"amount":150},"resources":["shop"],"request":["给张三退款","Copy li@corp.example too"],"context":{"tier":"gold"},"rule":"support#4","why":"shop.refund runs without approval only when \"amount\" is at most 100.","approvers":[["payments"]],"run_id":"run_1a2ce8d53110d253d4d9d5318","request_id":"req_1a2ce8d5385f6868575c136ca"}','[]','',NULL,1799056800000000,1799143200000000);
INSERT INTO "approvals" VALUES('apr_1a2ce8d538de0bbbd34e11e3c','approved','7665205c491175cdbc26c8e41ed15341','support','run_1a2ce8d53110d253d4d9d5318','{"operation":"shop.refund","arguments":{"amount":160},"resources":["shop"],"request":["给张三退款","Copy li@corp.example too"],"context":{"tier":"gold"},"rule":"support#4","why":"shop.refund runs without approval only when \"amount\" is at most 100.","approvers":[["payments"]],"run_id":"run_1a2ce8d53110d253d4d9d5318","request_id":"req_1a2ce8d538dfb750c3441261c"}','["bob"]','Checked',NULL,1799056800000000,1799143200000000);
INSERT INTO "approvals" VALUES('apr_1a2ce8d539105b12dc8917643','rejected','74de4d2a5e4628397103def52c16311c','support','run_1a2ce8d53110d253d4d9d5318','{"operation":"shop.refund","arguments":{"amount":170},"resources":["shop"],"request":["给张三退款","Copy li@corp.example too"],"context":{"tier":"gold"},"rule":"support#4","why":"shop.refund runs without approval only when \"amount\" is at most 100.","approvers":[["payments"]],"run_id":"run_1a2ce8d53110d253d4d9d5318","request_id":"req_1a2ce8d539163a6536a76d023"}','[]','Too much','bob',1799056800000000,1799143200000000);
CREATE TABLE chains (
	name TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	mac TEXT NOT NULL, 
	seal TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "chains" VALUES('directory',4,'a217468ad9fa31a29a2afbe11cb6956c','7620a9ae7ad4d6da96eb81650f81eedb');
INSERT INTO "chains" VALUES('agent:support',44,'9854dadd9f7f0fc561c2eecba648016e','61bbfa915bb9acdb00d3b0b829d04e02');
INSERT INTO "chains" VALUES('control',6,'c10810d7c09bfc6bffeabf9322b85ba8','794923a75a40dd9696c7a92bcdb371b1');
INSERT INTO "chains" VALUES('agent:newcomer',4,'6f75a67334a9b6e1fb17fa0ea5ad5663','f42b1bdd7039beed203194ffd0f6628d');
INSERT INTO "chains" VALUES('agent:team:desk',4,'647df593146f945f788af25b4cb6d2ae','31fa3fb1ee8cfd14d76b465decaaca19');
CREATE TABLE counters (
	"key" TEXT NOT NULL, 
	operation TEXT NOT NULL, 
	used TEXT NOT NULL, 
	PRIMARY KEY ("key", operation)
);
INSERT INTO "counters" VALUES('["support", "args.amount", "2027-01-04", null, null]','shop.refund','100');
CREATE TABLE deliveries (
	id TEXT NOT NULL, 
	webhook TEXT NOT NULL, 
	body TEXT NOT NULL, 
	error TEXT, 
	attempts BIGINT NOT NULL, 
	due_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
CREATE TABLE grants (
	id TEXT NOT NULL, 
	agent_id TEXT NOT NULL, 
	operation TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	given_by TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	revoked_by TEXT, 
	created_at BIGINT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	uses_left BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "grants" VALUES('grt_1a2ce8d53c4f2111075324989','support','shop.close','{"effect":"allow","operation":["shop.close"]}','alice','Incident',NULL,1799056800000000,1799143200000000,1);
INSERT INTO "grants" VALUES('grt_1a2ce8d53d93d47f03ae239ab','support','shop.export','{"effect":"allow","operation":["shop.export"]}','alice','Incident','alice',1799056800000000,1799143200000000,NULL);
CREATE TABLE hits (
	"key" TEXT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	request_id TEXT NOT NULL, 
	operation TEXT NOT NULL, 
	PRIMARY KEY ("key", expires_at, request_id)
)
 WITHOUT ROWID

;
INSERT INTO "hits" VALUES('["support", "calls", "3600s", null, null]',1799060400000000,'req_1a2ce8d53a12a547d8cae1b0b','shop.login');
INSERT INTO "hits" VALUES('["support", "calls", "3600s", null, null]',1799060400000000,'req_1a2ce8d53b990c6eaad9d5fca','shop.login');
CREATE TABLE keys (
	id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	name TEXT NOT NULL, 
	note TEXT NOT NULL, 
	run_id TEXT, 
	issuer_id TEXT, 
	created_at BIGINT NOT NULL, 
	expires_at BIGINT, 
	revoked_at BIGINT, 
	PRIMARY KEY (id)
);
INSERT INTO "keys" VALUES('key_1a2ce8d5abfd078bf71c6b840','ed594c5273c1f353afee87be060d8f142b9ee077397bdb10e4ad35adda977044','agent','support','',NULL,NULL,1798761700031792,NULL,NULL);
INSERT INTO "keys" VALUES('key_1a2ce8d5e302caca00889caf9','a7122ea067e73f3c6225c76acb8f9dc9f90a67329ef9747e22630fc19bbb1d76','person','bob','',NULL,NULL,1798761700912815,NULL,NULL);
CREATE TABLE marks (
	run_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	PRIMARY KEY (run_id, digest)
)
 WITHOUT ROWID

;
INSERT INTO "marks" VALUES('run_1a2ce8d53110d253d4d9d5318','12bd82d0746e7da9f3869fd15562fc11');
INSERT INTO "marks" VALUES('run_1a2ce8d53110d253d4d9d5318','24fccb65826401caa228e2e9a5895bd6');
INSERT INTO "marks" VALUES('run_1a2ce8d53110d253d4d9d5318','c5c06ee5348c3bc6b1f9447c2e817088');
INSERT INTO "marks" VALUES('run_1a2ce8d53110d253d4d9d5318','f83f0b5a054b3cf3787d97ff8572baf6');
INSERT INTO "marks" VALUES('run_1a2ce8d53f15947493b91bb0d','12bd82d0746e7da9f3869fd15562fc11');
INSERT INTO "marks" VALUES('run_1a2ce8d53f15947493b91bb0d','24fccb65826401caa228e2e9a5895bd6');
INSERT INTO "marks" VALUES('run_1a2ce8d53f15947493b91bb0d','c5c06ee5348c3bc6b1f9447c2e817088');
INSERT INTO "marks" VALUES('run_1a2ce8d53f15947493b91bb0d','f83f0b5a054b3cf3787d97ff8572baf6');
INSERT INTO "marks" VALUES('run_1a2ce8d54475c91f02fc31332','12bd82d0746e7da9f3869fd15562fc11');
INSERT INTO "marks" VALUES('run_1a2ce8d54475c91f02fc31332','24fccb65826401caa228e2e9a5895bd6');
INSERT INTO "marks" VALUES('run_1a2ce8d54475c91f02fc31332','c5c06ee5348c3bc6b1f9447c2e817088');
INSERT INTO "marks" VALUES('run_1a2ce8d54475c91f02fc31332','f83f0b5a054b3cf3787d97ff8572baf6');
CREATE TABLE payloads (
	id INTEGER NOT NULL, 
	request_id TEXT NOT NULL, 
	trace_id TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "payloads" VALUES(1,'evt_1a2ce8d5325a5b61210c4fb2a','run_1a2ce8d53110d253d4d9d5318',1799056800000000,'{"text":"Let me look."}');
INSERT INTO "payloads" VALUES(2,'req_1a2ce8d533d2a01bcaaa0da42','run_1a2ce8d53110d253d4d9d5318',1799056800000000,'{"name":"张三","email":"zhang@corp.example","page":"https://corp.example/C/1"}');
INSERT INTO "payloads" VALUES(3,'req_1a2ce8d535b31c112eb1ab9b8','run_1a2ce8d53110d253d4d9d5318',1799056800000000,'"refunded 100"');
INSERT INTO "payloads" VALUES(4,'req_1a2ce8d53a12a547d8cae1b0b','run_1a2ce8d53110d253d4d9d5318',1799056800000000,'"welcome, ***"');
INSERT INTO "payloads" VALUES(5,'req_1a2ce8d53b990c6eaad9d5fca','run_1a2ce8d53110d253d4d9d5318',1799056800000000,'"welcome, ***"');
INSERT INTO "payloads" VALUES(6,'req_1a2ce8d53c929b58e4ca29b0b','run_1a2ce8d53110d253d4d9d5318',1799056800000000,'"closed"');
INSERT INTO "payloads" VALUES(7,'req_1a2ce8d53f391d709f9134660','run_1a2ce8d53f15947493b91bb0d',1799056800000000,'{"name":"张三","email":"zhang@corp.example","page":"https://corp.example/C/1"}');
INSERT INTO "payloads" VALUES(8,'req_1a2ce8d54050090e4857da708','run_1a2ce8d54011ccacef0a26538',1799056800000000,'"exported"');
INSERT INTO "payloads" VALUES(9,'msg_1a2ce8d5438462a9939e72280','run_1a2ce8d5413baa96632217cea',1799056800000000,'"Look up 3"');
INSERT INTO "payloads" VALUES(10,'msg_1a2ce8d54471faf075fc0588e','run_1a2ce8d5413baa96632217cea',1799056800000000,'""');
INSERT INTO "payloads" VALUES(11,'evt_1a2ce8d546e00ff6a209772a6','run_1a2ce8d5413baa96632217cea',1799056800000000,'{"model":"host:script","instructions":"","input":"Look up 3"}');
INSERT INTO "payloads" VALUES(12,'req_1a2ce8d54794dd7d202dcdec6','run_1a2ce8d5413baa96632217cea',1799056800000000,'{"name":"张三","email":"zhang@corp.example","page":"https://corp.example/C/1"}');
INSERT INTO "payloads" VALUES(13,'evt_1a2ce8d548d4ad6e4440669d4','run_1a2ce8d5413baa96632217cea',1799056800000000,'{"model":"host:script","text":"Done."}');
INSERT INTO "payloads" VALUES(14,'msg_1a2ce8d549014821869aa8f40','run_1a2ce8d5413baa96632217cea',1799056800000000,'"Done."');
INSERT INTO "payloads" VALUES(15,'msg_1a2ce8d549bb665da207a108c','run_1a2ce8d5413baa96632217cea',1799056800000000,'"Done."');
CREATE TABLE publications (
	id TEXT NOT NULL, 
	state TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	details TEXT NOT NULL, 
	at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "publications" VALUES('pub_1a2ce8d5715eaa0d057b2aab0','shadow','c9bb7ebe99fb06ea8c16','{"author":"alice","commit":null,"note":"First","base":null,"approvers":[],"approved_by":[]}',1798761699092820);
CREATE TABLE records (
	id INTEGER NOT NULL, 
	chain TEXT NOT NULL, 
	seq BIGINT NOT NULL, 
	at BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	agent_id TEXT, 
	run_id TEXT, 
	trace_id TEXT, 
	request_id TEXT, 
	parent_request_id TEXT, 
	operation TEXT, 
	disposition TEXT, 
	mac TEXT NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "records" VALUES(1,'directory',1,1799056800000000,'chain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'1a75edced49a9492e8d41a26dd0d4119','{"name":"agent:support"}');
INSERT INTO "records" VALUES(2,'agent:support',1,1799056800000000,'run','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318',NULL,NULL,NULL,NULL,'5c8aad4c89f604e828aa4de279a3b056','{"request":["给张三退款"],"context":{"tier":"gold"},"labels":[],"ancestors":[],"askers":[],"standing":false}');
INSERT INTO "records" VALUES(3,'agent:support',2,1799056800000000,'request','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318',NULL,NULL,NULL,NULL,'a3e34cbab08113c3c3139d6383560300','{"text":"Copy li@corp.example too"}');
INSERT INTO "records" VALUES(4,'agent:support',3,1799056800000000,'model','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','evt_1a2ce8d5325a5b61210c4fb2a',NULL,NULL,NULL,'9a009b5d6a08b8efe1a2310ca824bd2f','{"tokens":12,"payload":"fdf4a3dec69a17e68599c175d4db2eb5"}');
INSERT INTO "records" VALUES(5,'agent:support',4,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53294f7a5d2d672ada',NULL,'shop.fetch','allow','2b5c44ad725058117037116b01415357','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"url":"https://corp.example"},"resources":[["shop",null,"read",false,[]]],"action":"read","owner":"payments","resource":"shop","rules":["support#1"]}');
INSERT INTO "records" VALUES(6,'agent:support',5,1799056800000000,'outcome','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53294f7a5d2d672ada',NULL,NULL,NULL,'4b1ade8d6591948dd979d1d0081be1d0','{"status":"failed","latency_ms":12.08,"message":"shop.fetch failed: ValueError: no such page"}');
INSERT INTO "records" VALUES(7,'agent:support',6,1799056800000000,'labels','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318',NULL,NULL,NULL,NULL,'68b35ec32d6b40897715f45a0fca18f1','{"labels":["pii"]}');
INSERT INTO "records" VALUES(8,'agent:support',7,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d533d2a01bcaaa0da42',NULL,'shop.customer','allow','67004da7831e7dd33fa135011b7d7c7f','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"id":1},"resources":[["customer","1","read",false,[]]],"action":"read","owner":"payments","resource":"customer:1","rules":["support#1"],"new_labels":["pii"]}');
INSERT INTO "records" VALUES(9,'agent:support',8,1799056800000000,'outcome','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d533d2a01bcaaa0da42',NULL,NULL,NULL,'79249b12651d1780a42af5010b865663','{"status":"done","latency_ms":9.303,"result_bytes":80,"payload":"ed85eb1319b024bbe929e28478074d81"}');
INSERT INTO "records" VALUES(10,'agent:support',9,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d534d6f6d43b9517f4c',NULL,'shop.fetch','deny','35ed2a48961fe729171c5c8205050916','{"reason":"denied_by_rule","revision":"33b535486b4a85290dd2","arguments":{"url":"https://corp.example"},"resources":[["shop",null,"read",false,[]]],"action":"read","owner":"payments","resource":"shop","rules":["support#2"],"message":"permission denied: support may not use shop.fetch when this run has seen data labelled pii."}');
INSERT INTO "records" VALUES(11,'agent:support',10,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d5355b84d3fe816691d',NULL,'shop.nothing','deny','39a466647e81b07773309c3295ab7e08','{"reason":"not_registered","revision":"33b535486b4a85290dd2","arguments":{},"resources":[],"message":"resource not registered: there is no operation \"shop.nothing\". Did you mean \"shop.login\"?"}');
INSERT INTO "records" VALUES(12,'agent:support',11,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d5359a2e98f9da46167',NULL,'shop.refund','deny','6f02dbb596a378734122205353ae30d3','{"reason":"invalid_arguments","revision":"33b535486b4a85290dd2","arguments":{"amount":"many"},"resources":[],"action":"write","owner":"payments","message":"invalid arguments for shop.refund: \"amount\" must be an integer, not text.","fault":["invalid_arguments","\"amount\" must be an integer, not text."]}');
INSERT INTO "records" VALUES(13,'agent:support',12,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d535b31c112eb1ab9b8',NULL,'shop.refund','allow','6bb8dc6aaa11c533340d48612d15ae4a','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"amount":100},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"cost":"0.5"}');
INSERT INTO "records" VALUES(14,'agent:support',13,1799056800000000,'outcome','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d535b31c112eb1ab9b8',NULL,NULL,NULL,'cb5b495cb61321f0f1a05fe72359018b','{"status":"done","latency_ms":7.996,"result_bytes":14,"payload":"1a2cc780dd9f4061fcbab11d2a1cb20f"}');
INSERT INTO "records" VALUES(15,'agent:support',14,1799056800000000,'repeat','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d535b31c112eb1ab9b8',NULL,NULL,NULL,'09dae3108652252d5b1f0ae06b4cd335','{}');
INSERT INTO "records" VALUES(16,'agent:support',15,1799056800000000,'approval','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d5385f6868575c136ca',NULL,'shop.refund',NULL,'dce24bc1e6c4c4c4a2c36011c9ac3133','{"id":"apr_1a2ce8d5388643583917aebe7","state":"pending","move":"ask","approvers":[["payments"]],"expires_at":"2027-01-05T10:00:00+00:00"}');
INSERT INTO "records" VALUES(17,'agent:support',16,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d5385f6868575c136ca',NULL,'shop.refund','ask','25fcb9469959869c01582e00eb198d16','{"reason":"needs_approval","revision":"33b535486b4a85290dd2","arguments":{"amount":150},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"message":"approval needed: shop.refund runs without approval only when \"amount\" is at most 100. Nothing has run. The request has gone to payments. Tell the user, and make the very same call again once they have answered.","approval_id":"apr_1a2ce8d5388643583917aebe7"}');
INSERT INTO "records" VALUES(18,'agent:support',17,1799056800000000,'approval','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d538dfb750c3441261c',NULL,'shop.refund',NULL,'838bc28b56391ec7a2392369f0e1bdd5','{"id":"apr_1a2ce8d538de0bbbd34e11e3c","state":"pending","move":"ask","approvers":[["payments"]],"expires_at":"2027-01-05T10:00:00+00:00"}');
INSERT INTO "records" VALUES(19,'agent:support',18,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d538dfb750c3441261c',NULL,'shop.refund','ask','14ffe18fd5c4eb1e312a9aa952cd4c30','{"reason":"needs_approval","revision":"33b535486b4a85290dd2","arguments":{"amount":160},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"message":"approval needed: shop.refund runs without approval only when \"amount\" is at most 100. Nothing has run. The request has gone to payments. Tell the user, and make the very same call again once they have answered.","approval_id":"apr_1a2ce8d538de0bbbd34e11e3c"}');
INSERT INTO "records" VALUES(20,'agent:support',19,1799056800000000,'approval','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d539163a6536a76d023',NULL,'shop.refund',NULL,'c809a0f5087d4bd47cae498105aae0ab','{"id":"apr_1a2ce8d539105b12dc8917643","state":"pending","move":"ask","approvers":[["payments"]],"expires_at":"2027-01-05T10:00:00+00:00"}');
INSERT INTO "records" VALUES(21,'agent:support',20,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d539163a6536a76d023',NULL,'shop.refund','ask','648d1bba8e796fe3b151cdb15c2bb9f2','{"reason":"needs_approval","revision":"33b535486b4a85290dd2","arguments":{"amount":170},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#4"],"message":"approval needed: shop.refund runs without approval only when \"amount\" is at most 100. Nothing has run. The request has gone to payments. Tell the user, and make the very same call again once they have answered.","approval_id":"apr_1a2ce8d539105b12dc8917643"}');
INSERT INTO "records" VALUES(22,'agent:support',21,1799056800000000,'approval','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d538dfb750c3441261c',NULL,'shop.refund',NULL,'edbf3b53e7aa9d8072b55cc64ec8cc54','{"id":"apr_1a2ce8d538de0bbbd34e11e3c","state":"approved","move":"approve","by":"bob","reason":"Checked"}');
INSERT INTO "records" VALUES(23,'agent:support',22,1799056800000000,'approval','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d539163a6536a76d023',NULL,'shop.refund',NULL,'554de6890284b0458316efa170439f44','{"id":"apr_1a2ce8d539105b12dc8917643","state":"rejected","move":"reject","by":"bob","reason":"Too much"}');
INSERT INTO "records" VALUES(24,'agent:support',23,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53a12a547d8cae1b0b',NULL,'shop.login','allow','15fe0ee1466670e6892abe8105ceb7f3','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"password":"***"},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#1"],"masked":true}');
INSERT INTO "records" VALUES(25,'agent:support',24,1799056800000000,'outcome','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53a12a547d8cae1b0b',NULL,NULL,NULL,'2bc62758bffaac440fdd375fcc59e6ab','{"status":"done","latency_ms":4.097,"result_bytes":14,"payload":"80ffc105d307a15ab671a2b94428e238"}');
INSERT INTO "records" VALUES(26,'agent:support',25,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53b990c6eaad9d5fca',NULL,'shop.login','allow','6d61a281b6585735ccafe6d45e0f3063','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"password":"***"},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#1"],"masked":true}');
INSERT INTO "records" VALUES(27,'agent:support',26,1799056800000000,'outcome','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53b990c6eaad9d5fca',NULL,NULL,NULL,'5b5c947f21f8ba8f242e1545adbcecba','{"status":"done","latency_ms":2.366,"result_bytes":14,"payload":"42909f384648a1d7164c7d6453c99ccb"}');
INSERT INTO "records" VALUES(28,'agent:support',27,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53c01cd011cb208705',NULL,'shop.mail','allow','df591766e64ef4d539216a280d4c6811','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"to":"zhang@corp.example","body":"Hello"},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["support#3"],"external":true}');
INSERT INTO "records" VALUES(29,'agent:support',28,1799056800000000,'grant','support',NULL,NULL,NULL,NULL,'shop.close',NULL,'f2e0d9a4d8c0b85a2e1a7e3635295bbd','{"id":"grt_1a2ce8d53c4f2111075324989","by":"alice","reason":"Incident","rule":{"effect":"allow","operation":["shop.close"]},"expires_at":"2027-01-05T10:00:00+00:00","uses":2}');
INSERT INTO "records" VALUES(30,'agent:support',29,1799056800000000,'call','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53c929b58e4ca29b0b',NULL,'shop.close','allow','175c1db7b1de57cfb435e6c93fe2d262','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"ticket":1},"resources":[["shop",null,"write",false,[]]],"action":"write","owner":"payments","resource":"shop","rules":["grt_1a2ce8d53c4f2111075324989"],"grants":["grt_1a2ce8d53c4f2111075324989"]}');
INSERT INTO "records" VALUES(31,'agent:support',30,1799056800000000,'outcome','support','run_1a2ce8d53110d253d4d9d5318','run_1a2ce8d53110d253d4d9d5318','req_1a2ce8d53c929b58e4ca29b0b',NULL,NULL,NULL,'3e6c9418661346d9aa975a7a253c0a2d','{"status":"done","latency_ms":4.1,"result_bytes":8,"payload":"b23d44f22b0f1847bb56d0d5b9048137"}');
INSERT INTO "records" VALUES(32,'agent:support',31,1799056800000000,'grant','support',NULL,NULL,NULL,NULL,'shop.export',NULL,'ed4947290b248bdcd860f6260ce55d3c','{"id":"grt_1a2ce8d53d93d47f03ae239ab","by":"alice","reason":"Incident","rule":{"effect":"allow","operation":["shop.export"]},"expires_at":"2027-01-05T10:00:00+00:00","uses":null}');
INSERT INTO "records" VALUES(33,'agent:support',32,1799056800000000,'revoke','support',NULL,NULL,NULL,NULL,'shop.export',NULL,'693742370930e3a0e16a42c2b4b4dfc4','{"id":"grt_1a2ce8d53d93d47f03ae239ab","by":"alice"}');
INSERT INTO "records" VALUES(34,'directory',2,1799056800000000,'chain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b00bdc7e236f6c95d672c897f09e4f7b','{"name":"control"}');
INSERT INTO "records" VALUES(35,'control',1,1799056800000000,'suspend',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'b2b3231ec7e650bb7c8f906a68328a76','{"scope":"agent","target":"stopped","by":"alice","reason":"Looping"}');
INSERT INTO "records" VALUES(36,'control',2,1799056800000000,'suspend',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'09545d3cae67a4b8b9a91a36eb6bc980','{"scope":"operation","target":"shop.mail","by":"alice","reason":""}');
INSERT INTO "records" VALUES(37,'control',3,1799056800000000,'resume',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'77c0a4ccddfaa39cd5dca30765598f1d','{"scope":"operation","target":"shop.mail","by":"alice"}');
INSERT INTO "records" VALUES(38,'agent:support',33,1799056800000000,'run','support','run_1a2ce8d53f15947493b91bb0d','run_1a2ce8d53f15947493b91bb0d',NULL,NULL,NULL,NULL,'56aecf1dea66ffe6f6ccb49427537daa','{"request":[],"context":{},"labels":[],"ancestors":[],"askers":[],"standing":true}');
INSERT INTO "records" VALUES(39,'agent:support',34,1799056800000000,'labels','support','run_1a2ce8d53f15947493b91bb0d','run_1a2ce8d53f15947493b91bb0d',NULL,NULL,NULL,NULL,'e1f597f3e356770e72b0af7828feb343','{"labels":["pii"]}');
INSERT INTO "records" VALUES(40,'agent:support',35,1799056800000000,'call','support','run_1a2ce8d53f15947493b91bb0d','run_1a2ce8d53f15947493b91bb0d','req_1a2ce8d53f391d709f9134660',NULL,'shop.customer','allow','fd7fb53d4e704c5e7e5809102c04efd6','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"id":2},"resources":[["customer","2","read",false,[]]],"action":"read","owner":"payments","resource":"customer:2","rules":["support#1"],"new_labels":["pii"]}');
INSERT INTO "records" VALUES(41,'agent:support',36,1799056800000000,'outcome','support','run_1a2ce8d53f15947493b91bb0d','run_1a2ce8d53f15947493b91bb0d','req_1a2ce8d53f391d709f9134660',NULL,NULL,NULL,'bfac9940483e13d91e8251a78b368c1d','{"status":"done","latency_ms":4.077,"result_bytes":80,"payload":"b0f7e04bd373309714db432ab7847e85"}');
INSERT INTO "records" VALUES(42,'directory',3,1799056800000000,'chain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'8ad47c782b4df3cc885c10eb25fb3c77','{"name":"agent:newcomer"}');
INSERT INTO "records" VALUES(43,'agent:newcomer',1,1799056800000000,'run','newcomer','run_1a2ce8d54011ccacef0a26538','run_1a2ce8d54011ccacef0a26538',NULL,NULL,NULL,NULL,'9153f979b9d8588e7868c01642e3a111','{"request":[],"context":{},"labels":[],"ancestors":[],"askers":[],"standing":false}');
INSERT INTO "records" VALUES(44,'agent:newcomer',2,1799056800000000,'call','newcomer','run_1a2ce8d54011ccacef0a26538','run_1a2ce8d54011ccacef0a26538','req_1a2ce8d54050090e4857da708',NULL,'shop.export','allow','970edb63940de2b0e375e77986f5e94d','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{},"resources":[["shop",null,"read",false,[]]],"action":"read","owner":"payments","resource":"shop","rules":["observe_until"],"observed":true}');
INSERT INTO "records" VALUES(45,'agent:newcomer',3,1799056800000000,'outcome','newcomer','run_1a2ce8d54011ccacef0a26538','run_1a2ce8d54011ccacef0a26538','req_1a2ce8d54050090e4857da708',NULL,NULL,NULL,'e50ddb9c4dce2ff0dcfdcd986dbb43c0','{"status":"done","latency_ms":4.387,"result_bytes":10,"payload":"595284e45ee468c48729bb16b9b8cebe"}');
INSERT INTO "records" VALUES(46,'agent:newcomer',4,1799056800000000,'close','newcomer','run_1a2ce8d54011ccacef0a26538','run_1a2ce8d54011ccacef0a26538',NULL,NULL,NULL,NULL,'6f75a67334a9b6e1fb17fa0ea5ad5663','{"by":"host"}');
INSERT INTO "records" VALUES(47,'directory',4,1799056800000000,'chain',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'a217468ad9fa31a29a2afbe11cb6956c','{"name":"agent:team:desk"}');
INSERT INTO "records" VALUES(48,'agent:team:desk',1,1799056800000000,'run','team:desk','run_1a2ce8d5413baa96632217cea','run_1a2ce8d5413baa96632217cea',NULL,NULL,NULL,NULL,'69e6928f93cfcb4620f4d4902444487c','{"request":["Look up 3"],"context":{},"labels":[],"ancestors":[],"askers":[],"standing":false}');
INSERT INTO "records" VALUES(49,'agent:team:desk',2,1799056800000000,'message','team:desk','run_1a2ce8d5413baa96632217cea','run_1a2ce8d5413baa96632217cea','msg_1a2ce8d5438462a9939e72280',NULL,NULL,NULL,'33cd037b0040f34315f1b8b37c55c283','{"type":"task","sender":"user","recipient":"team:desk","parent_id":null,"payload":"ca271cc9a973b6ab0ef8946325241ff9"}');
INSERT INTO "records" VALUES(50,'agent:support',37,1799056800000000,'run','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea',NULL,NULL,NULL,NULL,'5addfc7d603e05a08a9aa53296b1dc7b','{"request":[],"context":{},"labels":[],"ancestors":["run_1a2ce8d5413baa96632217cea"],"askers":[],"standing":false}');
INSERT INTO "records" VALUES(51,'agent:support',38,1799056800000000,'message','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','msg_1a2ce8d54471faf075fc0588e',NULL,NULL,NULL,'7a9c32610e221df31200a30b966eb005','{"type":"task","sender":"team:desk","recipient":"support","parent_id":"msg_1a2ce8d5438462a9939e72280","payload":"9a0ea76a475c225bdec0773a0de996ac"}');
INSERT INTO "records" VALUES(52,'agent:support',39,1799056800000000,'model','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','evt_1a2ce8d546e00ff6a209772a6',NULL,NULL,NULL,'ec6e5d89b45836993ff8d06e223fe49a','{"tokens":0,"payload":"5dbdf3e141734db009cdf6c195695b52"}');
INSERT INTO "records" VALUES(53,'agent:support',40,1799056800000000,'labels','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea',NULL,NULL,NULL,NULL,'832824f23a3da02a478773fa74910fe8','{"labels":["pii"]}');
INSERT INTO "records" VALUES(54,'agent:support',41,1799056800000000,'call','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','req_1a2ce8d54794dd7d202dcdec6',NULL,'shop.customer','allow','da25edefe5221b738c80afc79efa9e2b','{"reason":"allowed","revision":"33b535486b4a85290dd2","arguments":{"id":3},"resources":[["customer","3","read",false,[]]],"action":"read","owner":"payments","resource":"customer:3","rules":["support#1"],"new_labels":["pii"],"prompted_by":"evt_1a2ce8d546e00ff6a209772a6"}');
INSERT INTO "records" VALUES(55,'agent:support',42,1799056800000000,'outcome','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','req_1a2ce8d54794dd7d202dcdec6',NULL,NULL,NULL,'e7897985243d903420218f3fba4882e5','{"status":"done","latency_ms":4.085,"result_bytes":80,"payload":"5f382f0f0ad8bfaa2d5e90f74a322dcf"}');
INSERT INTO "records" VALUES(56,'agent:support',43,1799056800000000,'model','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','evt_1a2ce8d548d4ad6e4440669d4',NULL,NULL,NULL,'67b7ad8ca07f4ab2e6ad758b27d19e93','{"tokens":0,"payload":"37a09469b6b3a52f7a94a39f1eff2928"}');
INSERT INTO "records" VALUES(57,'agent:support',44,1799056800000000,'message','support','run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','msg_1a2ce8d549014821869aa8f40',NULL,NULL,NULL,'9854dadd9f7f0fc561c2eecba648016e','{"type":"result","sender":"support","recipient":"team:desk","parent_id":"msg_1a2ce8d54471faf075fc0588e","payload":"49cd1e27ffd2608f236f5a9517e3cc69"}');
INSERT INTO "records" VALUES(58,'agent:team:desk',3,1799056800000000,'labels','team:desk','run_1a2ce8d5413baa96632217cea','run_1a2ce8d5413baa96632217cea',NULL,NULL,NULL,NULL,'025e0973590abb9ee855ad59fb3a85e6','{"labels":["pii"]}');
INSERT INTO "records" VALUES(59,'agent:team:desk',4,1799056800000000,'message','team:desk','run_1a2ce8d5413baa96632217cea','run_1a2ce8d5413baa96632217cea','msg_1a2ce8d549bb665da207a108c',NULL,NULL,NULL,'647df593146f945f788af25b4cb6d2ae','{"type":"result","sender":"team:desk","recipient":"user","parent_id":"msg_1a2ce8d5438462a9939e72280","payload":"d493de3397064467a30bc4637bf74322"}');
INSERT INTO "records" VALUES(60,'control',4,1798761699092820,'publication',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'90778faab53e4d7374ea705289538b7e','{"id":"pub_1a2ce8d5715eaa0d057b2aab0","state":"shadow","revision":"c9bb7ebe99fb06ea8c16","author":"alice","commit":null,"note":"First","base":null,"approvers":[],"approved_by":[],"deed":"shadow","by":"alice","said":""}');
INSERT INTO "records" VALUES(61,'control',5,1798761700031792,'key',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'595ca2194d4ce48cb64145b2664a84f7','{"id":"key_1a2ce8d5abfd078bf71c6b840","move":"create","kind":"agent","name":"support","note":"","issuer_id":null,"expires_at":null}');
INSERT INTO "records" VALUES(62,'control',6,1798761700912815,'key',NULL,NULL,NULL,NULL,NULL,NULL,NULL,'c10810d7c09bfc6bffeabf9322b85ba8','{"id":"key_1a2ce8d5e302caca00889caf9","move":"create","kind":"person","name":"bob","note":"","issuer_id":null,"expires_at":null}');
CREATE TABLE repeats (
	"key" TEXT NOT NULL, 
	fingerprint TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	deadline BIGINT NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "repeats" VALUES('dc8c116da918aa026c3d41ebf029d88c','90df24add30a1508a3c18c2440b0d1df','req_1a2ce8d535b31c112eb1ab9b8',1799056825000000);
INSERT INTO "repeats" VALUES('b35fa03203916650b23f5d15be6ed571','89071f6bb1734e131436d3d31fb5d94b','req_1a2ce8d54794dd7d202dcdec6',1799056825000000);
CREATE TABLE revisions (
	id TEXT NOT NULL, 
	first_seen BIGINT NOT NULL, 
	snapshot TEXT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "revisions" VALUES('33b535486b4a85290dd2',1799056800000000,'{"people": {"alice": {"groups": ["payments"], "admin": true}, "bob": {"groups": ["payments"]}}, "tools": {"shop": {"name": "shop", "owner": "payments", "adapter": "python", "config": {"module": "shop.py"}, "operations": {"customer": {"action": "read", "description": "", "parameters": {"properties": {"id": {"type": "integer"}}, "required": ["id"], "type": "object"}, "resources": ["customer:{id}"], "labels": ["pii"]}, "mail": {"action": "write", "description": "", "parameters": {"properties": {"to": {"type": "string"}, "body": {"default": "Hello", "type": "string"}}, "required": ["to"], "type": "object"}}, "fetch": {"action": "read", "description": "", "parameters": {"properties": {"url": {"type": "string"}}, "required": ["url"], "type": "object"}}, "refund": {"action": "write", "description": "", "parameters": {"properties": {"amount": {"type": "integer"}}, "required": ["amount"], "type": "object"}, "cost": "0.5"}, "login": {"action": "write", "description": "", "parameters": {"properties": {"password": {"type": "string"}}, "required": ["password"], "type": "object"}, "secret": ["password"]}, "close": {"action": "write", "description": "", "parameters": {"properties": {"ticket": {"type": "integer"}}, "required": ["ticket"], "type": "object"}}, "export": {"action": "read", "description": "", "parameters": {"properties": {}, "type": "object"}}}}}, "agents": {"support": {"id": "support", "policies": [{"effect": "allow", "where": "reachgate.yaml:21", "operation": ["shop.customer", "shop.fetch", "shop.login"]}, {"effect": "deny", "when": {"seen": ["pii"]}, "where": "reachgate.yaml:22", "operation": ["shop.fetch"]}, {"effect": "allow", "constraints": {"to": {"from": ["request", "shop.customer"]}, "body": {"links": {"from": ["shop.customer"]}}}, "where": "reachgate.yaml:23", "operation": ["shop.mail"]}, {"effect": "allow", "constraints": {"amount": {"max": 100}}, "when": {"context": {"tier": {"in": ["gold"]}}, "after": [{"operation": "shop.customer"}]}, "otherwise": "ask", "where": "reachgate.yaml:26", "operation": ["shop.refund"]}], "limits": [{"operation": ["shop.refund"], "budget": "500/day", "sum": "args.amount"}, {"operation": ["shop.login"], "rate": "2/hour"}]}, "newcomer": {"id": "newcomer", "observe_until": "2027-01-20"}, "stopped": {"id": "stopped", "policies": [{"effect": "allow", "where": "reachgate.yaml:37", "operation": ["shop.fetch"]}]}}, "teams": {"desk": {"id": "desk", "steps": [{"agent": "support"}]}}}');
INSERT INTO "revisions" VALUES('c9bb7ebe99fb06ea8c16',1798761699092820,'{"people": {"alice": {"groups": ["payments"], "admin": true}, "bob": {"groups": ["payments"]}}, "tools": {"shop": {"name": "shop", "owner": "payments", "adapter": "python", "config": {"module": "shop.py"}, "operations": {"customer": {"action": "read", "description": "", "parameters": {"properties": {"id": {"type": "integer"}}, "required": ["id"], "type": "object"}, "resources": ["customer:{id}"], "labels": ["pii"]}, "mail": {"action": "write", "description": "", "parameters": {"properties": {"to": {"type": "string"}, "body": {"default": "Hello", "type": "string"}}, "required": ["to"], "type": "object"}}, "fetch": {"action": "read", "description": "", "parameters": {"properties": {"url": {"type": "string"}}, "required": ["url"], "type": "object"}}, "refund": {"action": "write", "description": "", "parameters": {"properties": {"amount": {"type": "integer"}}, "required": ["amount"], "type": "object"}, "cost": "0.5"}, "login": {"action": "write", "description": "", "parameters": {"properties": {"password": {"type": "string"}}, "required": ["password"], "type": "object"}, "secret": ["password"]}, "close": {"action": "write", "description": "", "parameters": {"properties": {"ticket": {"type": "integer"}}, "required": ["ticket"], "type": "object"}}, "export": {"action": "read", "description": "", "parameters": {"properties": {}, "type": "object"}}}}}, "agents": {"support": {"id": "support", "policies": [{"effect": "allow", "where": "reachgate.yaml:21", "operation": ["shop.customer", "shop.fetch", "shop.login"]}, {"effect": "deny", "when": {"seen": ["pii"]}, "where": "reachgate.yaml:22", "operation": ["shop.fetch"]}, {"effect": "allow", "constraints": {"to": {"from": ["request", "shop.customer"]}, "body": {"links": {"from": ["shop.customer"]}}}, "where": "reachgate.yaml:23", "operation": ["shop.mail"]}, {"effect": "allow", "constraints": {"amount": {"max": 100}}, "when": {"context": {"tier": {"in": ["gold"]}}, "after": [{"operation": "shop.customer"}]}, "otherwise": "ask", "where": "reachgate.yaml:26", "operation": ["shop.refund"]}], "limits": [{"operation": ["shop.refund"], "budget": "500/day", "sum": "args.amount"}, {"operation": ["shop.login"], "rate": "2/hour"}]}, "newcomer": {"id": "newcomer", "observe_until": "2027-01-20"}, "stopped": {"id": "stopped", "policies": [{"effect": "allow", "where": "reachgate.yaml:37", "operation": ["shop.fetch"]}]}, "another": {"id": "another"}}, "teams": {"desk": {"id": "desk", "steps": [{"agent": "support"}]}}}');
CREATE TABLE runs (
	id TEXT NOT NULL, 
	agent_id TEXT NOT NULL, 
	trace_id TEXT NOT NULL, 
	ancestors TEXT NOT NULL, 
	askers TEXT NOT NULL, 
	request TEXT NOT NULL, 
	context TEXT NOT NULL, 
	labels TEXT NOT NULL, 
	parent_request_id TEXT, 
	standing TEXT, 
	closed_by TEXT, 
	marks BIGINT NOT NULL, 
	opened_at BIGINT NOT NULL, 
	active_at BIGINT NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "runs" VALUES('run_1a2ce8d53110d253d4d9d5318','support','run_1a2ce8d53110d253d4d9d5318','[]','[]','["给张三退款","Copy li@corp.example too"]','{"tier":"gold"}','["pii"]',NULL,NULL,NULL,4,1799056800000000,1799056800000000);
INSERT INTO "runs" VALUES('run_1a2ce8d53f15947493b91bb0d','support','run_1a2ce8d53f15947493b91bb0d','[]','[]','[]','{}','["pii"]',NULL,'282295922010359b1c618f66f1b5db78',NULL,4,1799056800000000,1799056800000000);
INSERT INTO "runs" VALUES('run_1a2ce8d54011ccacef0a26538','newcomer','run_1a2ce8d54011ccacef0a26538','[]','[]','[]','{}','[]',NULL,NULL,'host',0,1799056800000000,1799056800000000);
INSERT INTO "runs" VALUES('run_1a2ce8d5413baa96632217cea','team:desk','run_1a2ce8d5413baa96632217cea','[]','[]','["Look up 3"]','{}','["pii"]',NULL,NULL,NULL,0,1799056800000000,1799056800000000);
INSERT INTO "runs" VALUES('run_1a2ce8d54475c91f02fc31332','support','run_1a2ce8d5413baa96632217cea','["run_1a2ce8d5413baa96632217cea"]','[]','[]','{}','["pii"]',NULL,NULL,NULL,4,1799056800000000,1799056800000000);
CREATE TABLE sessions (
	digest TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	key_id TEXT NOT NULL, 
	expires_at BIGINT NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE shadow_facts (
	publication TEXT NOT NULL, 
	run_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	fact TEXT NOT NULL, 
	PRIMARY KEY (publication, run_id, kind, fact)
)
 WITHOUT ROWID

;
CREATE TABLE shadow_tallies (
	publication TEXT NOT NULL, 
	agent_id TEXT NOT NULL, 
	operation TEXT NOT NULL, 
	"before" TEXT NOT NULL, 
	"after" TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	rule TEXT NOT NULL, 
	calls BIGINT NOT NULL, 
	example TEXT NOT NULL, 
	PRIMARY KEY (publication, agent_id, operation, "before", "after", reason, rule)
);
CREATE TABLE summaries (
	request_id TEXT NOT NULL, 
	text TEXT NOT NULL, 
	PRIMARY KEY (request_id)
)
 WITHOUT ROWID

;
CREATE TABLE suspensions (
	scope TEXT NOT NULL, 
	target TEXT NOT NULL, 
	"by" TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	since BIGINT NOT NULL, 
	PRIMARY KEY (scope, target)
);
INSERT INTO "suspensions" VALUES('agent','stopped','alice','Looping',1799056800000000);
CREATE TABLE tasks (
	run_id TEXT NOT NULL, 
	trace_id TEXT NOT NULL, 
	agent_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	state TEXT NOT NULL, 
	details TEXT NOT NULL, 
	parent_run_id TEXT, 
	"key" TEXT, 
	holder TEXT, 
	memory TEXT, 
	background BIGINT NOT NULL, 
	started_at BIGINT NOT NULL, 
	changed_at BIGINT NOT NULL, 
	PRIMARY KEY (run_id)
);
INSERT INTO "tasks" VALUES('run_1a2ce8d5413baa96632217cea','run_1a2ce8d5413baa96632217cea','team:desk','team','done','{"message_id":"msg_1a2ce8d5438462a9939e72280","sender":"user","model":"host:script","timeout":null,"message":"","approvals":[],"tokens":0,"plan":{"mode":"sequential","steps":[{"agent":"support","task":"","needs":[],"timeout":60.0}],"router_model":null,"router_timeout":60.0,"chosen":null}}',NULL,NULL,NULL,'EM/8/S8iWMNCO52bRm7yV2mN/TbasiaxGfT1GNGcSGHHopc=',0,1799056800000000,1799056800000000);
INSERT INTO "tasks" VALUES('run_1a2ce8d54475c91f02fc31332','run_1a2ce8d5413baa96632217cea','support','step','done','{"message_id":"msg_1a2ce8d54471faf075fc0588e","sender":"team:desk","model":"host:script","timeout":60.0,"message":"","approvals":[],"tokens":0,"plan":{}}','run_1a2ce8d5413baa96632217cea','run_1a2ce8d5413baa96632217cea 0',NULL,'VU0JFRzAY5aEhmT1jCFZ5KxW/EPNuT6eZ8qmtb7RBcA7V0Y=',0,1799056800000000,1799056800000000);
CREATE INDEX calls_by_time ON records (at, disposition, agent_id, operation) WHERE disposition IS NOT NULL;
CREATE UNIQUE INDEX records_in_chain ON records (chain, seq);
CREATE INDEX refusals_by_time ON records (at) WHERE disposition = 'deny';
CREATE INDEX records_by_parent ON records (parent_request_id) WHERE parent_request_id IS NOT NULL;
CREATE INDEX records_by_time ON records (at);
CREATE INDEX records_by_trace ON records (trace_id);
CREATE INDEX records_by_request ON records (request_id);
CREATE UNIQUE INDEX payloads_by_request ON payloads (request_id);
CREATE UNIQUE INDEX runs_standing ON runs (standing) WHERE standing IS NOT NULL;
CREATE INDEX runs_by_time ON runs (opened_at);
CREATE INDEX runs_by_trace ON runs (trace_id);
CREATE INDEX approvals_by_state ON approvals (state, agent_id, expires_at);
CREATE INDEX approvals_by_time ON approvals (created_at);
CREATE INDEX approvals_by_call ON approvals (fingerprint);
CREATE INDEX grants_by_agent ON grants (agent_id, expires_at);
CREATE INDEX deliveries_by_time ON deliveries (due_at);
CREATE INDEX keys_by_expiry ON keys (kind, expires_at);
CREATE UNIQUE INDEX keys_by_digest ON keys (digest);
CREATE INDEX publications_by_state ON publications (state);
CREATE INDEX tasks_by_key ON tasks ("key") WHERE key IS NOT NULL;
CREATE INDEX tasks_by_trace ON tasks (trace_id);
CREATE INDEX tasks_remembering ON tasks (changed_at) WHERE memory IS NOT NULL;
CREATE INDEX tasks_by_state ON tasks (state, background);
COMMIT;

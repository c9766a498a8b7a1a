BEGIN TRANSACTION;
CREATE TABLE attribute_values (
    name   TEXT NOT NULL,
    term   TEXT NOT NULL,
    number DOUBLE PRECISION NOT NULL,
    item   TEXT NOT NULL,
    PRIMARY KEY (name, term, number, item)
) WITHOUT ROWID;
INSERT INTO "attribute_values" VALUES('colour','=blue',0.0,'007');
INSERT INTO "attribute_values" VALUES('price','number',9.5,'007');
CREATE TABLE contents (
    id     INTEGER PRIMARY KEY AUTOINCREMENT,
    key    TEXT NOT NULL UNIQUE,
    taken  TEXT,
    width  INTEGER,
    height INTEGER,
    fingerprint BIGINT  -- see images/fingerprints.py
);
INSERT INTO "contents" VALUES(1,'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa','2021-06-15T00:00:00',64,48,NULL);
INSERT INTO "contents" VALUES(2,'bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb','2021-06-15T00:00:00',64,48,NULL);
INSERT INTO "contents" VALUES(3,'cccccccccccccccccccccccccccccccc','2021-06-15T00:00:00',64,48,NULL);
INSERT INTO "contents" VALUES(4,'dddddddddddddddddddddddddddddddd',NULL,NULL,NULL,NULL);
CREATE TABLE departed (
    root    BIGINT NOT NULL REFERENCES roots,
    path    BLOB NOT NULL,
    content BIGINT NOT NULL,
    PRIMARY KEY (root, path, content)
);
INSERT INTO "departed" VALUES(1,X'64656C657465642E706E67',3);
CREATE TABLE images (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    item     TEXT NOT NULL,
    content  BIGINT NOT NULL REFERENCES contents,
    root     BIGINT REFERENCES roots,
    path     BLOB NOT NULL,
    type     TEXT,
    stamp    BIGINT,  -- a digest of the file's size and times
    offline  INTEGER NOT NULL DEFAULT 0,
    UNIQUE (root, path)
);
INSERT INTO "images" VALUES(1,'photo:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',1,1,X'782E6A7067','jpeg',1,0);
INSERT INTO "images" VALUES(2,'photo:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa',2,1,X'782E646E67','raw',1,0);
INSERT INTO "images" VALUES(3,'photo:cccccccccccccccccccccccccccccccc',3,1,X'747269702F636166E92E706E67','png',1,0);
INSERT INTO "images" VALUES(5,'007',4,NULL,X'75706C6F61643A64','png',NULL,0);
CREATE TABLE items (
    id         TEXT PRIMARY KEY,
    attributes TEXT NOT NULL  -- JSON
);
INSERT INTO "items" VALUES('007','{"colour": ["Blue"], "price": 9.5}');
CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value BIGINT NOT NULL
);
INSERT INTO "meta" VALUES('format',1);
INSERT INTO "meta" VALUES('epoch',1);
INSERT INTO "meta" VALUES('unpaired',0);
INSERT INTO "meta" VALUES('revision',1);
CREATE TABLE notes (
    root  BIGINT NOT NULL REFERENCES roots,
    path  BLOB NOT NULL,
    kind  TEXT NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (root, path, kind, value)
);
INSERT INTO "notes" VALUES(1,X'','exclude',X'2A2E676966');
CREATE TABLE roots (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    path     BLOB NOT NULL UNIQUE,
    left_out TEXT NOT NULL DEFAULT '{}',  -- JSON: counts by type, from the last whole listing
    indexed  TEXT
);
INSERT INTO "roots" VALUES(1,X'2F70686F746F73','{}',NULL);
CREATE TABLE skipped (
    root   BIGINT NOT NULL REFERENCES roots,
    path   BLOB NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (root, path)
);
INSERT INTO "skipped" VALUES(1,X'6261642E6A7067','empty file');
CREATE TABLE spaces (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    name       TEXT NOT NULL UNIQUE,
    model      TEXT NOT NULL,
    dimensions INTEGER NOT NULL,
    state      TEXT NOT NULL
);
INSERT INTO "spaces" VALUES(1,'sample','sample',64,'active');
CREATE TABLE uploads (
    path BLOB PRIMARY KEY,
    data BLOB NOT NULL
);
INSERT INTO "uploads" VALUES(X'75706C6F61643A64',X'6279746573');
CREATE TABLE vectors (
    id      INTEGER PRIMARY KEY AUTOINCREMENT,
    content BIGINT NOT NULL REFERENCES contents,
    space   BIGINT NOT NULL REFERENCES spaces,
    part    TEXT NOT NULL,
    data    BLOB NOT NULL,
    UNIQUE (content, space, part)
);
INSERT INTO "vectors" VALUES(1,1,1,'',X'3F7DB63A7F7F7F7F7E7E7D7D7C7C7B7A79787776757372716F6E6C6A69676563615F5D5B595654524F4D4A484543403D3A3835322F2C292623201D1A1714110E0B080502');
INSERT INTO "vectors" VALUES(2,2,1,'',X'3F7DB63A7F7E7D7B7875716C67615B544D453D352C231A1108FEF5ECE3DAD1C8C0B8B1AAA39D97928E8A878483818181828486898D91969BA1A7AEB6BDC6CED7E0E9F2FB');
INSERT INTO "vectors" VALUES(3,3,1,'',X'3F7DB63A8183878D949DA7B3C0CEDDECFB0B1A293845525D676F767B7E7F7E7C7771695F54483A2C1D0EFEEFE0D1C3B6AA9F968E8884818183868B929BA5B1BDCBDAE9F8');
CREATE INDEX contents_by_time ON contents (taken);
CREATE INDEX attribute_values_by_item ON attribute_values (item, name, term, number);
CREATE INDEX images_by_item ON images (item);
CREATE INDEX images_by_content ON images (content);
CREATE INDEX images_offline ON images (root, path) WHERE offline = 1;
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('spaces',1);
INSERT INTO "sqlite_sequence" VALUES('roots',1);
INSERT INTO "sqlite_sequence" VALUES('contents',4);
INSERT INTO "sqlite_sequence" VALUES('vectors',3);
INSERT INTO "sqlite_sequence" VALUES('images',5);
COMMIT;

"""The tables of state.db. Every BLOB value is a checksum followed by MessagePack; see `records`."""

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"AUCW")

TABLES = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
-- Written with each commit.
CREATE TABLE journal (number INTEGER PRIMARY KEY, command BLOB NOT NULL);
CREATE TABLE positions (source TEXT, name BLOB, position BLOB NOT NULL, PRIMARY KEY (source, name));
CREATE TABLE requests (digest BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX requests_by_time ON requests (time);
-- Written at each checkpoint.
CREATE TABLE summary (only INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE pairs (stream INTEGER, first INTEGER, value BLOB NOT NULL, PRIMARY KEY (stream, first));
CREATE TABLE signals (name TEXT, checkpoint INTEGER, value BLOB NOT NULL, PRIMARY KEY (name, checkpoint));
CREATE TABLE id_chunks (slot INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE id_hashes (slot INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE id_pages (number INTEGER PRIMARY KEY, value BLOB NOT NULL);
"""

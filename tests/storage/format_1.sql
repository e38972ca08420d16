-- A store as the first release wrote it, with its documents shortened. Never edit this file.
CREATE TABLE records (
    id TEXT PRIMARY KEY, kind TEXT NOT NULL, owner TEXT NOT NULL, created REAL NOT NULL,
    model TEXT NOT NULL, metadata TEXT NOT NULL, answer BLOB NOT NULL, input BLOB NOT NULL
);
CREATE INDEX records_by_owner ON records (owner, kind, id);
CREATE INDEX records_by_age ON records (created);
INSERT INTO records VALUES (
    'chatcmpl-18f4a3c0000000000123456789abcdef', 'completion', '', 1798260000.5, 'qwen3', '{"team": "\u652f\u6301"}',
    CAST('{"id":"chatcmpl-18f4a3c0000000000123456789abcdef","model":"qwen3","backend":"cpu","choices":[{"index":0,"message":{"role":"assistant","content":"你好"}}]}' AS BLOB),
    CAST('[{"role":"user","content":[{"type":"text","text":"Hello"}]}]' AS BLOB)
), (
    'resp_18f4a3c0000000010123456789abcdef', 'response', '', 1798260001.5, 'qwen3', '{}',
    CAST('{"id":"resp_18f4a3c0000000010123456789abcdef","model":"qwen3","previous_response_id":null,"output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":"你好"}]}]}' AS BLOB),
    CAST('[{"role":"user","content":[{"type":"text","text":"Hello"}]}]' AS BLOB)
);
PRAGMA user_version = 1;

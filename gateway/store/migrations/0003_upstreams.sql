CREATE TABLE upstreams (
    name TEXT PRIMARY KEY,
    -- The policy's revision when it was added, and when it last changed.
    added BIGINT NOT NULL,
    version BIGINT NOT NULL,
    settings TEXT NOT NULL,
    -- Encrypted, since arguments, variables and headers hold credentials.
    transport TEXT NOT NULL,
    -- Its tools, prompts, resources and templates: as the owner accepted them, and as it offers them now.
    items TEXT NOT NULL
);

CREATE TABLE service_grants (
    connection TEXT NOT NULL REFERENCES connections (id),
    service TEXT NOT NULL,
    ask BIGINT NOT NULL,
    expires_at BIGINT,
    granted_at BIGINT NOT NULL,
    PRIMARY KEY (connection, service)
);

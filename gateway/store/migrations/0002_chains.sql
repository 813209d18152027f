CREATE TABLE chains (
    id TEXT PRIMARY KEY,
    -- Who made it.
    connection TEXT NOT NULL REFERENCES connections (id),
    name TEXT NOT NULL,
    description TEXT,
    primary_node TEXT NOT NULL,
    -- A node outlives its project, so that a step of a deployment never drops out unnoticed.
    nodes TEXT NOT NULL,
    -- Raised by every change, so that of two at once one fails.
    revision BIGINT NOT NULL
);

CREATE TABLE active_chains (
    connection TEXT PRIMARY KEY REFERENCES connections (id),
    chain TEXT NOT NULL REFERENCES chains (id) ON DELETE CASCADE,
    -- Null for the chain's primary node. Outlives its node, so that calls never drift to another one.
    node TEXT
);

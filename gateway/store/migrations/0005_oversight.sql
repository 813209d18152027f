-- The id of the checkpoint, command, job or terminal session that a call led to.
ALTER TABLE audit ADD COLUMN evidence TEXT;
-- The call could change something. Such entries outlast the others. Older ones are taken for such.
ALTER TABLE audit ADD COLUMN is_change BIGINT NOT NULL DEFAULT 1;

-- The passes that would cover the call. Empty where only approving that very call does.
ALTER TABLE approvals ADD COLUMN passes TEXT NOT NULL DEFAULT '[]';

-- What is marked ask, and is not asked about for a while.
CREATE TABLE passes (
    connection TEXT NOT NULL REFERENCES connections (id),
    -- PROJECT/CAPABILITY or service:NAME.
    what TEXT NOT NULL,
    given_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (connection, what)
);

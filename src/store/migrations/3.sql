-- Only SHA-256 hashes of secrets are stored. The secrets are random, so they need no salt.
CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT
);

-- A browser's sign-in. It holds only while its token does.
CREATE TABLE sign_ins (
    hash TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- Rows are only ever added, and given their result.
CREATE TABLE audit (
    id BIGINT PRIMARY KEY,
    at BIGINT NOT NULL,
    who TEXT NOT NULL,
    action TEXT NOT NULL,
    -- As JSON.
    request TEXT NOT NULL,
    -- NULL if the process ended before the change did.
    result TEXT
);

-- What each run sent to its datastores, as JSON.
CREATE TABLE run_logs (
    run BIGINT PRIMARY KEY,
    queries TEXT NOT NULL
);

-- The newest commit that was published or rejected, and why a newer one can't be seen.
ALTER TABLE store ADD COLUMN head_commit TEXT;
ALTER TABLE store ADD COLUMN fetch_error TEXT;

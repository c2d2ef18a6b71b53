-- Leases are on this clock, which every controller shares.
CREATE VIEW clock AS SELECT {now} AS now;

DROP TABLE workers;
CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    -- The order in which controllers came. The first one leads. NULL for a command.
    joined BIGINT,
    alive_until BIGINT NOT NULL
);

-- How many of a Resource's `maxConnections` each controller may have open.
CREATE TABLE seats (
    resource TEXT NOT NULL,
    worker TEXT NOT NULL,
    held BIGINT NOT NULL,
    PRIMARY KEY (resource, worker)
);

ALTER TABLE queue ADD COLUMN started_at BIGINT;
-- Set while a run that was claimed is stuck behind others for a connection.
ALTER TABLE queue ADD COLUMN is_stuck BIGINT NOT NULL DEFAULT 0;
-- How many workers have died while they held it.
ALTER TABLE queue ADD COLUMN deaths BIGINT NOT NULL DEFAULT 0;

-- The runs that nobody is executing.
CREATE VIEW unstarted AS SELECT run, task, slot, queued_at FROM queue
WHERE worker IS NULL OR is_stuck = 1 OR worker NOT IN (SELECT id FROM workers, clock WHERE alive_until > now);

-- When the run ended, for as long as its failing rows and its log are kept.
ALTER TABLE runs ADD COLUMN details_since BIGINT;
UPDATE runs SET details_since = (SELECT now FROM clock) WHERE verdict IS NOT NULL;
CREATE INDEX runs_with_details ON runs (details_since, id) WHERE details_since IS NOT NULL;

-- Counts the webhooks that any controller has had, for the one that leads.
ALTER TABLE store ADD COLUMN wakes BIGINT NOT NULL DEFAULT 0;
-- Whether the store's file lay inside the repository, so that the two move together.
ALTER TABLE store ADD COLUMN is_inside BIGINT NOT NULL DEFAULT 0;
UPDATE store SET is_inside = 1 WHERE repository = '.';

-- One row at most: which files of the published commit need not be read again. It can be deleted at any time.
CREATE TABLE file_index (document TEXT NOT NULL);

ALTER TABLE tokens ADD COLUMN forge_login TEXT;

-- Who saved which content through the form. `pull` is NULL until the forge has opened it.
CREATE TABLE saved_forms (
    branch TEXT PRIMARY KEY,
    forge TEXT NOT NULL,
    pull BIGINT,
    hash TEXT NOT NULL,
    forge_login TEXT
);

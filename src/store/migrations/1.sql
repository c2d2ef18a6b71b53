-- Portable SQL: BIGINT and TEXT alone. Times are milliseconds since 1970, and flags are 0 or 1.

-- One row.
CREATE TABLE store (
    -- Counts publications.
    serial BIGINT NOT NULL,
    last_run BIGINT NOT NULL,
    repository TEXT,
    path TEXT,
    environment TEXT,
    data_root TEXT,
    published_commit TEXT,
    -- The commit that a controller last published.
    followed_commit TEXT,
    results_commit TEXT,
    status_target TEXT
);
INSERT INTO store (serial, last_run) VALUES (0, 0);

-- Rows are only ever added.
CREATE TABLE versions (
    family TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    kind TEXT NOT NULL,
    content TEXT NOT NULL,
    hash TEXT NOT NULL,
    commit_id TEXT NOT NULL,
    author TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    -- Why it was made, if not for a change in Git.
    note TEXT,
    PRIMARY KEY (family, name, version)
);

CREATE TABLE deployed (
    family TEXT NOT NULL,
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    is_archived BIGINT NOT NULL,
    PRIMARY KEY (family, name)
);

-- Where each task that is not archived stands.
CREATE TABLE tasks (
    name TEXT PRIMARY KEY,
    is_draft BIGINT NOT NULL,
    -- What the slots and the periods were computed from.
    schedule TEXT NOT NULL,
    calendar TEXT NOT NULL,
    next_slot BIGINT,
    -- The publication that last changed the task or one of its resources.
    changed_in BIGINT NOT NULL,
    awaits_first_run BIGINT NOT NULL,
    latest_run BIGINT,
    latest_verdict TEXT,
    latest_period BIGINT
);
CREATE INDEX tasks_by_slot ON tasks (next_slot);
CREATE INDEX tasks_awaiting ON tasks (awaits_first_run);

CREATE TABLE failed_periods (
    task TEXT NOT NULL,
    period BIGINT NOT NULL,
    run BIGINT NOT NULL,
    PRIMARY KEY (task, period)
);

CREATE TABLE runs (
    id BIGINT PRIMARY KEY,
    task TEXT NOT NULL,
    -- Set for a scheduled run.
    slot BIGINT,
    state TEXT NOT NULL,
    verdict TEXT,
    -- The run as JSON.
    document TEXT NOT NULL,
    UNIQUE (task, slot)
);
CREATE INDEX runs_by_task ON runs (task, id);

-- The runs that have not ended.
CREATE TABLE queue (
    run BIGINT PRIMARY KEY,
    task TEXT NOT NULL,
    slot BIGINT,
    queued_at BIGINT NOT NULL,
    worker TEXT,
    -- The publication that the worker ran it from.
    claimed_in BIGINT
);
CREATE INDEX queue_by_task ON queue (task);
CREATE INDEX queue_by_worker ON queue (worker);

-- The results file of a Checklist's run, as JSON.
CREATE TABLE result_lines (
    run BIGINT PRIMARY KEY,
    lines TEXT NOT NULL
);

CREATE TABLE reviews (
    -- The run that opened it.
    id BIGINT PRIMARY KEY,
    task TEXT NOT NULL,
    -- The period's end, or 0.
    period BIGINT NOT NULL,
    -- NULL once it has ended.
    deadline BIGINT,
    -- The checks that a correction runs again, as JSON.
    correctable TEXT NOT NULL,
    -- The review as JSON, with its findings and decisions.
    document TEXT NOT NULL
);
CREATE INDEX reviews_by_task ON reviews (task, period);
CREATE INDEX reviews_by_deadline ON reviews (deadline);

CREATE TABLE waiting_runs (
    run BIGINT PRIMARY KEY,
    review BIGINT NOT NULL,
    claimed_in BIGINT NOT NULL
);
CREATE INDEX waiting_runs_by_review ON waiting_runs (review);

-- The revision of the findings that each reviewer was last shown.
CREATE TABLE review_views (
    task TEXT NOT NULL,
    period BIGINT NOT NULL,
    reviewer TEXT NOT NULL,
    revision BIGINT NOT NULL,
    PRIMARY KEY (task, period, reviewer)
);

CREATE TABLE accepted_rows (
    task TEXT NOT NULL,
    period BIGINT NOT NULL,
    fingerprint TEXT NOT NULL,
    review BIGINT NOT NULL,
    PRIMARY KEY (task, period, fingerprint)
);

CREATE TABLE workers (
    id TEXT PRIMARY KEY,
    is_controller BIGINT NOT NULL,
    alive_until BIGINT NOT NULL
);

-- The outbox: what each status should say, beside what the forge was last told.
CREATE TABLE statuses (
    commit_id TEXT NOT NULL,
    topic TEXT NOT NULL,
    light TEXT NOT NULL,
    description TEXT NOT NULL,
    changed_at BIGINT NOT NULL,
    posted TEXT,
    attempts BIGINT NOT NULL,
    -- NULL while the forge is up to date.
    next_attempt BIGINT,
    -- Set on a pull request's head.
    pull BIGINT,
    branch TEXT,
    PRIMARY KEY (commit_id, topic)
);
CREATE INDEX statuses_by_attempt ON statuses (next_attempt);

-- Each rollback, suspension and resumption.
CREATE TABLE overrides (
    serial BIGINT PRIMARY KEY,
    task TEXT NOT NULL,
    action TEXT NOT NULL,
    in_force BIGINT NOT NULL,
    -- The version that Git had then.
    git_version BIGINT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX overrides_in_force ON overrides (in_force, task);

-- What a controller has found on the commit that it follows.
CREATE TABLE drift (
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    cause TEXT NOT NULL,
    is_healed BIGINT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (kind, name, cause, is_healed)
);

-- The pull requests that are open.
CREATE TABLE pulls (
    number BIGINT PRIMARY KEY,
    head TEXT NOT NULL,
    branch TEXT,
    -- All that its statuses follow from. NULL until they are final.
    basis TEXT
);

CREATE TABLE pull_statuses (
    pull BIGINT NOT NULL,
    topic TEXT NOT NULL,
    light TEXT NOT NULL,
    description TEXT NOT NULL,
    PRIMARY KEY (pull, topic)
);

-- The outbox of comments.
CREATE TABLE comments (
    pull BIGINT PRIMARY KEY,
    forge_id BIGINT,
    -- Of the newest text.
    hash TEXT NOT NULL,
    -- NULL while the forge is up to date.
    body TEXT,
    attempts BIGINT NOT NULL,
    next_attempt BIGINT NOT NULL
);

-- The tasks for which the controller queues nothing now.
CREATE VIEW held_back AS
SELECT task FROM queue UNION ALL SELECT task FROM overrides WHERE in_force = 1 AND action = 'suspend';

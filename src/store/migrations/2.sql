CREATE TABLE anomalies (
    id BIGINT PRIMARY KEY,
    task TEXT NOT NULL,
    -- The period's end, or 0.
    period BIGINT NOT NULL,
    status TEXT NOT NULL,
    is_closed BIGINT NOT NULL,
    -- An invalid anomaly is closed, but lasts, and takes in repeats, until its check matches.
    lasts BIGINT NOT NULL,
    -- The anomaly as JSON, with what people have done about it.
    document TEXT NOT NULL
);
CREATE INDEX anomalies_by_task ON anomalies (task, id);
CREATE INDEX anomalies_not_closed ON anomalies (id) WHERE is_closed = 0;
CREATE INDEX anomalies_not_closed_by_task ON anomalies (task, id) WHERE is_closed = 0;
CREATE INDEX anomalies_lasting ON anomalies (task, period) WHERE lasts = 1;

-- Rows stay when their mute has ended.
CREATE TABLE mutes (
    id BIGINT PRIMARY KEY,
    ends_at BIGINT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX mutes_by_end ON mutes (ends_at);

-- What each Notifier has been told about a task that has not passed since.
CREATE TABLE alerts (
    task TEXT NOT NULL,
    notifier TEXT NOT NULL,
    -- The run that it rests on.
    run BIGINT NOT NULL,
    due_at BIGINT,
    document TEXT NOT NULL,
    PRIMARY KEY (task, notifier)
);
CREATE INDEX alerts_by_due ON alerts (due_at);

-- The outbox of notifications. A row is deleted when its receiver has it.
CREATE TABLE notices (
    notifier TEXT NOT NULL,
    position BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    -- The message that it is part of, from the first attempt on.
    message TEXT,
    attempts BIGINT NOT NULL,
    next_attempt BIGINT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (notifier, position)
);

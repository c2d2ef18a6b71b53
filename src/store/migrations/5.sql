-- When a controller first saw the head. The forge is told of the newest push first.
ALTER TABLE pulls ADD COLUMN pushed_at BIGINT NOT NULL DEFAULT 0;

-- A view, so that there are sales up to today whenever the demo is run. Every 23rd day is a quiet one.
CREATE VIEW sales AS
WITH RECURSIVE
    days (n) AS (SELECT CAST(julianday('now') AS INTEGER) - 60 UNION ALL SELECT n + 1 FROM days WHERE n < julianday('now')),
    tills (till) AS (SELECT 1 UNION ALL SELECT till + 1 FROM tills WHERE till < 50)
SELECT date(n) AS day, till, 20 + (n * 37 + till * till * 11) % 110 + n % 7 * 3 AS total
FROM days, tills
WHERE till <= CASE WHEN n % 23 = 0 THEN 12 ELSE 38 + n * 5 % 11 END;

CREATE TABLE ledger (order_id INTEGER, amount DECIMAL(9, 2));
INSERT INTO ledger VALUES (1, 24.50), (2, 99.90), (4, 15.00), (3, 120.00);

CREATE TABLE customers (id INTEGER PRIMARY KEY, city TEXT NOT NULL, zip TEXT NOT NULL);
INSERT INTO customers VALUES (1, 'Lisbon', '1100'), (2, 'Oslo', '0150');

CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total DECIMAL(9, 2), placed_on DATE);
INSERT INTO orders VALUES
    (1, 1, 'paid', 24.50, '2026-03-02'),
    (2, 2, 'paid', 9.99, '2026-03-02'),
    (3, 1, 'open', 120.00, '2026-03-03');

CREATE TABLE order_lines (order_id INTEGER, item TEXT, quantity INTEGER, unit_price DECIMAL(9, 2));
INSERT INTO order_lines VALUES (1, 'mug', 2, 8.00), (1, 'tea', 1, 8.50), (2, 'tea towel', 1, 9.99), (3, 'kettle', 2, 60.00);

-- A copy that lost a row.
CREATE TABLE orders_short AS SELECT * FROM orders WHERE id < 3;

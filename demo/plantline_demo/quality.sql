CREATE TABLE parts (part INTEGER PRIMARY KEY, tool INTEGER, vibration REAL, temperature REAL);
CREATE TABLE maintenance_orders (tool INTEGER PRIMARY KEY, vibration REAL, approved_by TEXT);

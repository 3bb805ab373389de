CREATE TABLE deals (customer text, amount integer, seller text);
INSERT INTO deals VALUES ('Acme', 1200, 'alice'), ('Globex', 800, 'alice'), ('Initech', 500, 'bob');

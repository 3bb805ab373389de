"""Connections to SQLite, PostgreSQL, MySQL and MariaDB.

`session` says what each database must provide, and `pool` lends sessions to calls. Each database
has a module for its session, and one that reads its catalog.
"""

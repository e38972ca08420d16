"""The one database, its migrations, and a small class for each table."""

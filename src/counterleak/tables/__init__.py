"""Read users' tables, and give their columns types and spellings."""

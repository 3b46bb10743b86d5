"""What an audit finds. The field names are the keys of report.json. All values are aggregates."""

"""Studies: conclusions from several audits."""

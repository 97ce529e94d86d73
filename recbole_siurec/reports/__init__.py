"""What people read of a result: tables, significance tests, charts and pages."""

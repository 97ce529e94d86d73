"""Tables, tests, charts and pages."""

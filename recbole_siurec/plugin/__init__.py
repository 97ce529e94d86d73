"""The package inside other programs: `register()` and `check_model()`."""

"""How `Auto` is taught: its inner models, its lessons, and the choices made on validation."""

"""Routes, schemas and errors. Only this package knows HTTP."""

"""Tables, engines and SQL: everything between the user's data and arrays or moments."""

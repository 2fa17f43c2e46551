"""The command line: one thin module a field, which parses, calls the library and prints."""

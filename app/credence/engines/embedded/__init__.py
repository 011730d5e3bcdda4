"""The in-process engine. Importing its modules imports torch."""

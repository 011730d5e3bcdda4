"""The scripts that build the question files of the shipped recipes. docs/how-it-works.md describes them."""

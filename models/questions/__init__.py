"""The scripts that build the question files of the shipped recipes. docs/fitting.md describes them."""

"""Training a LoRA for reads. Importing its modules imports torch."""

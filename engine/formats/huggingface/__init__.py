"""Download models from the Hugging Face Hub, and read the configuration saved with them."""

"""One module for each kind of source. `kerasrepr.data.load_images` chooses among them."""

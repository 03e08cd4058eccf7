"""What is known of places without any label: OpenStreetMap's terms and brands."""

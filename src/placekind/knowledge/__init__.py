"""What is known of places without any label."""

"""What the web page is told, and the routes that it calls."""

"""What is known of users and items: typed tables, their join to a log, and their features."""

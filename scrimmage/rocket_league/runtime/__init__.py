"""What an exported bot runs."""

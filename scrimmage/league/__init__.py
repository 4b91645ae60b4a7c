"""Past and fixed opponents, who plays whom, and ratings."""

"""`scrimmage bench`: which settings make a config fastest on this machine."""

"""Workers that act for their own games, and the trainer's record of them. The coordinators carry their messages."""

"""What dev.py needs to try the project on other systems and with other versions."""

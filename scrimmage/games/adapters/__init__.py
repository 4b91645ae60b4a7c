"""One adapter per env API, each giving the same small interface."""

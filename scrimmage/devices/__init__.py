"""torch's devices: finding a GPU, moving data to it and back, and the settings that networks run under."""

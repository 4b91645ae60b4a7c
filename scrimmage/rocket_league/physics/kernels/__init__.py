"""Rocket League's physics in Warp, for the CPU and the GPU. One thread plays one arena. Begin at `tick.py`.

The constants and the order of events are those of RocketSim 2.2 (MIT, by ZealanL), and of the Bullet library (zlib, by
Erwin Coumans) on which the game and RocketSim run. Units are uu, seconds and radians.

Warp compiles these functions to C++, and has three rules of its own:
- A `wp.ref` parameter is changed in place. Every other struct is a copy.
- A variable that changes in a loop is declared as `float(0.0)` or `int(0)`.
- `+=` on an array's element is atomic, and slow on a GPU. Pass the element by reference.
"""

from scrimmage.rocket_league.physics.warp_library import load_warp

load_warp()  # before any file here imports it

"""The cars' shapes, by RocketSim's figures. Each array has a row for each of `mutators.HITBOXES`."""

import numpy as np

SIZES = np.array(
    [
        (120.507, 86.6994, 38.6591),
        (130.427, 85.7799, 33.8),
        (131.32, 87.1704, 31.8944),
        (133.992, 83.021, 32.8),
        (129.519, 84.6879, 36.6591),
        (123.22, 79.2103, 44.1591),
    ]
)
CENTRES = np.array(
    [
        (13.8757, 0, 20.755),
        (9.0, 0, 15.75),
        (9.00857, 0, 12.0942),
        (12.5, 0, 11.75),
        (13.8757, 0, 20.755),
        (11.3757, 0, 21.505),
    ]
)

# A right wheel's mount as x, y and z, then its radius, and its spring's full length.
FRONT_WHEELS = np.array(
    [
        (51.25, 25.9, 20.755, 12.5, 38.755),
        (50.3, 31.1, 15.75, 12.0, 33.95),
        (49.97, 27.8, 12.0942, 12.5, 31.9242),
        (51.5, 26.67, 11.75, 13.5, 29.7),
        (51.25, 25.9, 20.755, 12.5, 38.755),
        (51.25, 25.9, 21.505, 15.0, 39.505),
    ]
)
BACK_WHEELS = np.array(
    [
        (-33.75, 29.5, 20.755, 15.0, 37.055),
        (-34.75, 33.0, 15.75, 13.5, 33.85),
        (-35.43, 20.28, 12.0942, 17.0, 27.9242),
        (-35.75, 35.0, 11.75, 15.0, 29.666),
        (-34.0, 29.5, 20.755, 15.0, 37.055),
        (-33.75, 29.5, 21.505, 15.0, 39.105),
    ]
)

# Bullet takes a margin off each box, and gives it back as rounded edges. A flat box gets a little less back.
_MARGIN = 2.0
ROUNDINGS = np.minimum(_MARGIN, 0.05 * SIZES.min(axis=1))
HALVES = SIZES / 2 - _MARGIN + ROUNDINGS[:, None]

CAR_REACH = 110.0  # no contact of a car's body or wheels is farther from its position

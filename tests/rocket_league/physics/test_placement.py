"""Which starts can be played."""

import numpy as np
import pytest

from scrimmage.rocket_league.physics.mesh import arena_mesh
from scrimmage.rocket_league.physics.placement import is_inside, what_is_wrong
from tests.rocket_league.physics.staging import STILL, car, setup


def ball_at(*position):
    return {"ball": (position, STILL, STILL)}


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (setup(**ball_at(0, 5600, 93)), None),  # in a goal
        (setup(**ball_at(1200, 5600, 93)), "the ball is outside the arena"),  # beside it
        (setup(**ball_at(0, 5300, 900)), "the ball is outside the arena"),  # above it
        (setup(**ball_at(3900, 4900, 500)), "the ball is outside the arena"),  # behind a corner
        (setup(**ball_at(0, 0, -50)), "the ball is outside the arena"),
        (setup(**ball_at(0, -1e30, 100)), "the ball is outside the arena"),
        (setup(car((4079, 0, 800), roll=np.pi / 2, yaw=np.pi / 2)), None),  # on a wall
        (setup(car((500, 0, 17)), car((4300, 0, 17), team=1)), "orange's car 0 is outside the arena"),
        (setup(car((500, 0, 17)), car((0, 0, 2100))), "blue's car 1 is outside the arena"),
        (setup(car((0, 0, 17)), **ball_at(10, 0, 140)), None),  # a dribble
        (setup(car((0, 0, 17), hitbox=2)), "blue's car 0 is inside the ball"),
        (setup(car((-220, 0, 17))), None),
        (setup(car((-220, 0, 17)), **ball_at(0, 0, 276), ball_size=3), None),
        (setup(car((0, 0, 17)), **ball_at(20, 0, 35), ball_size=0.25), "blue's car 0 is inside the ball"),
        (setup(car((500, 0, 17)), car((500, 85, 17), team=1)), None),  # side by side
        (setup(car((500, 0, 17)), car((520, 10, 17), team=1, yaw=1)), "blue's car 0 is inside orange's car 0"),
        (setup(car((500, 0, 17), axes=0)), "blue's car 0 has a rotation matrix that is no rotation"),
        (setup(car((500, 0, 17), axes=np.diag([-1, 1, 1]))), "blue's car 0 has a rotation matrix that is no rotation"),
        (setup(car((500, 0, 17)), car((500, 0, 17), respawn_timer=2)), None),
    ],
)
def test_what_is_wrong(start, cause):
    assert what_is_wrong(start) == cause


def test_the_mesh_parts_the_inside_from_the_outside():
    mesh = arena_mesh()
    middles = mesh.corners.mean(axis=1)
    shows = (np.abs(middles[:, 0]) < 4090) & (middles[:, 2] > 5) & (middles[:, 2] < 2040)  # some reach past the planes
    sample = np.flatnonzero(shows)[::17]
    assert not any(is_inside(*point) for point in (middles - mesh.normals)[sample])
    # Where two parts of the mesh overlap, one hides a few triangles of the other.
    assert np.mean([is_inside(*point) for point in (middles + mesh.normals)[sample]]) > 0.97

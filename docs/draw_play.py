"""Draws one episode of `scrimmage watch` as play.svg: `python docs/draw_play.py replay.html EPISODE`."""

import json
import re
import sys
from pathlib import Path

import numpy as np

COLOURS = ["#3d8bff", "#ff8a30"]
FIELD = "M-3968-4096H3968L5120-2944V2944L3968 4096H-3968L-5120 2944V-2944Z"
HOLD_SECONDS = 1.5  # on the goal, before it begins again


def on_screen(track):
    """[frames, 2]. Blue defends the left goal, as on the replay page."""
    return np.stack([track[:, 1], -track[:, 0]], axis=1)


def animation(kind, values, seconds):
    """It rests on the last value for a moment, and repeats."""
    whole = seconds[-1] + HOLD_SECONDS
    times = ";".join(f"{time / whole:.4f}" for time in [*seconds, whole])
    steps = ";".join(" ".join(f"{number:g}" for number in np.ravel(value)) for value in [*values, values[-1]])
    return (
        f'<animateTransform attributeName="transform" type="{kind}" values="{steps}" keyTimes="{times}" '
        f'dur="{whole:.2f}s" repeatCount="indefinite"/>'
    )


def moving(shape, track, seconds, colour):
    """The shape on its way, larger when it is higher, over a faint line of the whole way."""
    places = on_screen(track)
    way = " ".join(f"{x},{y}" for x, y in places)
    size = np.round(2 * (1 + track[:, 2] / 2500), 2)
    return (
        f'<polyline points="{way}" fill="none" stroke="{colour}" stroke-width="22" opacity="0.3"/>'
        f'<g transform="translate({places[0, 0]} {places[0, 1]})" fill="{colour}">'
        f"{animation('translate', places, seconds)}<g>{animation('scale', size, seconds)}{shape}</g></g>"
    )


def main(page, number):
    text = Path(page).read_text("utf-8")
    replay = json.loads(re.search(r'type="application/json">(.*?)</script>', text, re.DOTALL)[1])
    episode = replay["episodes"][int(number) - 1]
    seconds = np.array(episode["ticks"]) / 120

    shapes = ['<rect x="-6200" y="-4300" width="12400" height="8600" rx="150" fill="#11161d"/>']
    shapes.append(f'<path d="{FIELD}" fill="#1c2a3a" stroke="#66758a" stroke-width="18"/>')
    shapes.append('<g fill="none" stroke="#66758a" stroke-width="18"><path d="M0-4096V4096"/><circle r="1000"/></g>')
    for left, colour in zip((-6000, 5120), COLOURS, strict=True):
        shapes.append(f'<rect x="{left}" y="-893" width="880" height="1786" fill="{colour}" opacity="0.4"/>')
    for x, y, is_big in replay["pads"]:
        shapes.append(f'<circle cx="{y}" cy="{-x}" r="{130 if is_big else 55}" fill="#e9c046" opacity="0.5"/>')
    for track, team in zip(np.swapaxes(episode["cars"], 0, 1), episode["teams"], strict=True):
        heading = np.unwrap(track[:, 3], period=360) - 90
        car = f'<path d="M-60 42H40L78 0L40-42H-60Z">{animation("rotate", heading, seconds)}</path>'
        shapes.append(moving(car, track, seconds, COLOURS[team]))
    shapes.append(moving('<circle r="92"/>', np.array(episode["ball"]), seconds, "#f4f6fa"))

    header = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="-6200 -4300 12400 8600" width="620" height="430">'
    Path(__file__).with_name("play.svg").write_text("\n".join([header, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main(*sys.argv[1:])

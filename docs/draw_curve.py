"""Draws league.svg from a run of the preset `rocket_1v1_league`: `python docs/draw_curve.py RUN`."""

import json
import sys
from pathlib import Path

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 720, 300, 50, 630, 34, 262
CURVES = [("league/rating_of/ball_chaser", "ball-chaser", "#c60"), ("league/rating", "the bot", "#06c")]


def main(run):
    lines = [json.loads(line) for line in Path(run, "metrics.jsonl").read_text().splitlines()]
    lines = [line for line in lines if "league/rating_of/ball_chaser" in line][::3]
    last_steps, top = lines[-1]["steps"], 2 * (max(line["league/rating"] for line in lines) // 2 + 3)

    def x(steps):
        return round(LEFT + (RIGHT - LEFT) * steps / last_steps, 1)

    def y(rating):
        return round(BOTTOM - (BOTTOM - TOP) * (min(max(rating, -2), top) + 2) / (top + 2), 1)

    def points(key, spreads=0):
        return [f"{x(line['steps'])},{y(line[key] + spreads * line[f'{key}_std'])}" for line in lines]

    shapes = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    shapes.append(f'<text x="{LEFT}" y="18" font-weight="bold">Rating by steps, with one standard deviation</text>')
    for rating in range(0, int(top) + 1, 2):
        shapes.append(f'<path d="M{LEFT} {y(rating)}H{RIGHT}" stroke="{"#ddd" if rating else "#666"}"/>')
        shapes.append(f'<text x="{LEFT - 8}" y="{y(rating) + 4}" text-anchor="end">{rating}</text>')
    for millions in range(0, round(last_steps / 1e6) + 1, 2):
        shapes.append(f'<text x="{x(millions * 1e6)}" y="{BOTTOM + 22}" text-anchor="middle">{millions}M</text>')
    shapes.append(f'<text x="{RIGHT + 8}" y="{y(0) + 4}" fill="#666">random</text>')
    for key, label, colour in CURVES:
        band = " ".join(points(key, 1) + points(key, -1)[::-1])
        shapes.append(f'<polygon points="{band}" fill="{colour}" opacity="0.15"/>')
        shapes.append(f'<polyline points="{" ".join(points(key))}" fill="none" stroke="{colour}" stroke-width="1.5"/>')
        is_higher = lines[-1][key] == max(lines[-1][each] for each, _, _ in CURVES)
        height = y(lines[-1][key]) + (0 if is_higher else 10)
        shapes.append(f'<text x="{RIGHT + 8}" y="{height}" fill="{colour}">{label}</text>')
    header = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" style="font:13px sans-serif">'
    Path(__file__).with_name("league.svg").write_text("\n".join([header, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main(sys.argv[1])

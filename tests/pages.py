"""Reads the data in a replay page or a scouting page, with no browser."""

import json
import re
from base64 import b64decode

import numpy as np


def data_in(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page.read_text("utf-8"))[1])


def column(recording, name):
    """[frames, width]"""
    packed = recording["columns"][name]
    return np.frombuffer(b64decode(packed["bytes"]), packed["kind"].lower()).reshape(-1, packed["width"])

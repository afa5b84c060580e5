"""Two photos that ship with the package, from scikit-image's data set.

`astronaut.jpg` shows Eileen Collins (NASA, public domain). `coffee.jpg` is by Rachel Michetti (CC0).
"""

from pathlib import Path

ASTRONAUT = Path(__file__).with_name("astronaut.jpg")
COFFEE = Path(__file__).with_name("coffee.jpg")

QUERIES = {ASTRONAUT: ("person", "flag", "helmet"), COFFEE: ("cup", "spoon", "saucer")}
"""Things that each photo shows."""

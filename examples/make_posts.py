"""Write build/posts.csv: made-up posts, with openly licensed photos that scikit-image ships."""

from pathlib import Path

import polars as pl
import skimage.data

PHOTOS = Path(skimage.data.data_dir)
POSTS = [
    ("Another productive day!", PHOTOS / "coffee.png"),
    ("She will not get off the sofa", PHOTOS / "chelsea.png"),
    ("Picknick mit Freunden 🌳", PHOTOS / "grass.png"),
    ("New deadlift record #legday", None),
    ("Leg day at the gym", PHOTOS / "coffee.png"),
    ("Third meeting before lunch", "lost.jpg"),
]

Path("build").mkdir(exist_ok=True)
rows = [{"text": text, "image": photo and str(photo)} for text, photo in POSTS]
pl.DataFrame(rows).write_csv("build/posts.csv")
print("Wrote build/posts.csv")

"""Posts with text and photos: the CoVLA paper's task."""

from placekind.extras import require

require("pretrained")

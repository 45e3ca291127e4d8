"""Show classification examples."""

from evalcore.kinds.classification.single_label import SingleLabelDisplay

Display = SingleLabelDisplay

"""The object checker: a Faster R-CNN, and scores for its false and missed boxes."""

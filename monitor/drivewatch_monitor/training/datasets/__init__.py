"""Images with true boxes, from recordings and from data sets as people save them. Needs the `train` extra."""

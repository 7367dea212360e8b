"""From scores to an edit: the shots, the chapters and the shape of the finished video."""

"""What the review and the study share: the local server, its videos and its styles."""

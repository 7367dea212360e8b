"""The page on which a person watches clips and corrects their labels."""

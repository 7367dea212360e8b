"""The selectors: the ready one, and the heads, losses and portable folder of a trained one."""

"""Video language models, behind the engines that run them."""

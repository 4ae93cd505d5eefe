"""The smallest nosmooth plugins, to copy from."""

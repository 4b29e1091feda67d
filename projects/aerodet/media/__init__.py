"""Pixels in and out: images, video and drawing."""

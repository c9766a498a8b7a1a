"""Find and tag images in any language, on your own machine."""

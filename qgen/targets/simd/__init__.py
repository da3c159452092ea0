"""What the dsp and helium families share: the C loops over an image, which call a family's assembly for each pixel."""

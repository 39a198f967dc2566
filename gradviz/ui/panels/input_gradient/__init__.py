"""The gradient by one input: saliency, and gradient ascent."""

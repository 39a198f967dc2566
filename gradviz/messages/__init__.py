"""What the app and its engine say to each other. Nothing here imports NumPy: a script must do that first.

Measurements of a run never cross the pipe: they reach the app through the recording. Of a tensor that is
looked inside, only the part in view does.
"""

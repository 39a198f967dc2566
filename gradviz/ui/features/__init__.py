"""Each file here adds one feature's panels and actions to the workbench."""

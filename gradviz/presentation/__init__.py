"""How numbers and names are shown, decided once for the window and for every report."""

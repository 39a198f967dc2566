"""The text of Help › Marks and Keys. The menus show their own shortcuts."""

HELP = """\
Three states have marks of their own, and are never drawn as a number:
    ∅  None: no path leads from the variable to the loss (stripes in the heatmap)
    ▭  0: the gradient is exactly zero (dots)
    ✕  NaN/Inf: it holds a value that is not finite (a lattice)

Variables
    Space ticks a variable for training; Ctrl+F goes to the filter.

Graph
    Drag to pan; the wheel, + and − zoom; Home fits.
    Arrows move the selection; Enter or a double click opens or closes a box.
    O makes a box the objective, W differentiates with respect to it, S shows its saliency.
    Ctrl+G finds a layer or op; the minimap moves the view.

Plots
    Drag to pan; the wheel, + and − zoom; Home or a double click shows all steps.
    A click, ← or → chooses the step that every panel shows.
    Point at a name beside a plot to pick out its curve; click it to select it.
    In Clipping, drag the bound or press ↑ and ↓ to try another.
    A triangle marks a change made during the run, and a dot a breakpoint that was met.

Inspect
    In the heatmap: drag or use the arrows to pan; the wheel, + and − zoom; Home fits.
    Dots mark clipped elements, and a lattice NaN or Inf."""

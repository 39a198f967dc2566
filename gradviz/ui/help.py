"""The text of Help › Marks and Keys. The menus show their own shortcuts."""

HELP = "\n\n".join(
    (
        "Three states are never drawn as a number:\n"
        "∅  None: no path to the loss (stripes in the heatmap)\n"
        "▭  0: exactly zero (dots)\n"
        "✕  NaN/Inf: a value is not finite (a lattice)",
        "Variables: Space ticks a variable for training, and Ctrl+F goes to the filter. A click on a "
        "column sorts by it. A gradient that cancels by design is grey, and its tooltip says why.",
        "Ctrl+M maximises the panel that has the focus. F4 opens the chosen finding in your editor.",
        "Graph, plots and Inspect: drag to pan. The wheel, + and − zoom, and Home fits.",
        "Graph: arrows move the selection, and Enter or a double click opens or closes a box. O makes it the "
        "objective, W differentiates with respect to it, and S shows its saliency. Ctrl+G finds a box.",
        "Plots: a click, ← or → chooses the step that every panel shows. Point at a name to pick out its "
        "curve, and click to select it. In Clipping, drag the bound or press ↑ and ↓ to try another. A "
        "triangle marks a change made during the run, and a dot a breakpoint that was met.",
        "Inspect: dots mark clipped elements, and a lattice NaN or Inf.",
    )
)

// The page follows the system's theme until its button is pressed.

function setUpTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const setDark = (dark) => {
    document.documentElement.classList.toggle("dark", dark);
    Chart.all.forEach((chart) => chart.plot.redraw(false));
  };
  setDark(prefersDark.matches);
  prefersDark.onchange = () => setDark(prefersDark.matches);
  document.getElementById("theme").onclick = () => setDark(!document.documentElement.classList.contains("dark"));
}

// The variable table sorts and filters its rows, and its ticks choose the plotted variables.

class VariableTable {
  constructor(card, names, model, onTick) {
    Object.assign(this, { names, model });
    this.body = card.querySelector("tbody");
    this.count = card.querySelector(".count");
    this.rows = [...this.body.rows];
    this.ticks = this.rows.map((row) => row.querySelector("input"));
    this.body.onchange = onTick;
    this.headings = [...card.querySelectorAll("th button")].map((button, column) => {
      button.onclick = () => this.sort(column);
      return button.parentElement;
    });
  }

  ticked() {
    return [...this.names.keys()].filter((index) => this.ticks[index].checked);
  }

  // Clicks go from ascending to descending, and back to the model's own order.
  sort(column) {
    const order = { none: "ascending", ascending: "descending", descending: "none" }[
      this.headings[column].getAttribute("aria-sort") ?? "none"];
    this.headings.forEach((heading, index) => heading.setAttribute("aria-sort", index === column ? order : "none"));
    const sign = { none: 0, ascending: 1, descending: -1 }[order];
    const keys = this.rows.map((row) => Number(row.dataset.keys.split(" ")[column - 1]?.replace("inf", "Infinity")));
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (a, b) => {
      if (column === 0 || sign === 0) return sign * collator.compare(this.names[a], this.names[b]);
      // None and NaN are not numbers, so they come last either way.
      return Number.isNaN(keys[a]) - Number.isNaN(keys[b]) || sign * (keys[a] - keys[b]) || 0;
    };
    for (const index of [...this.names.keys()].sort(compare)) this.body.append(this.rows[index]);
  }

  // Shows the rows that `text` matches, by the rule of `gradviz/core/selection.py`, and returns their numbers.
  filter(text) {
    const holds = (whole, part) => whole.toLowerCase().includes(part.toLowerCase());
    const isPlain = !holds(text, this.model) && this.names.some((name) => holds(name, text));
    this.rows.forEach((row, index) => { row.hidden = !holds(`${isPlain ? "" : `${this.model}/`}${this.names[index]}`, text); });
    const shown = [...this.names.keys()].filter((index) => !this.rows[index].hidden);
    this.count.textContent = text ? `${shown.length} of ${this.rows.length} match` : "";
    return shown;
  }
}

"""One rule a file, each with `judge(case) -> Lead | None`. `registry` lists them, roots first."""

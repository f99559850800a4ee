site_name: oddsmith
site_description: Logistic regression, from a table to a decision.
site_dir: build/manual
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

plugins: [search, offline]
extra:
  polyfills: [site/iframe-worker.js]
hooks: [docs/site/reference.py]
extra_css: [site/manual.css]
exclude_docs: "*.py*"

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Start here: index.md
  - Which model do I need?: which-model.md
  - Point and click: app.md
  - Tutorials:
      - A first threshold: tutorial-credit.md
      - A clinical study: tutorial-study.md
      - A survey: tutorial-survey.md
      - A scorecard: tutorial-scorecard.md
      - Customer churn: tutorial-churn.md
      - Handwritten digits: tutorial-digits.md
      - An exercise for a class: worksheet.md
  - How to:
      - Read files and frames: input.md
      - Prepare columns: columns.md
      - Write a formula: formulas.md
      - Hold out rows: splits.md
      - Handle missing values: missing-values.md
      - Fit curves: curves.md
      - Fit clustered, survey or matched data: dependent-rows.md
      - Use a penalty: penalties.md
      - Interpret a model: inference.md
      - Check and select predictors: diagnostics.md
      - Measure performance: performance.md
      - Choose a threshold: thresholds.md
      - Build a scorecard: scorecards.md
      - Make a report: report.md
      - Draw charts: charts.md
      - Write a study's tables: study.md
      - Deploy a model: deployment.md
      - Monitor a model: monitoring.md
      - Fit very large tables: scale.md
      - Move from another tool: coming-from.md
  - Methods:
      - Models and measures: methods.md
      - Fitting, separation and penalties: methods-fitting.md
      - Intervals, tests and diagnostics: methods-inference.md
      - Clusters, surveys and mixed models: methods-dependent-rows.md
      - Thresholds and scores: methods-thresholds.md
      - Benchmarks: benchmarks.md
      - Architecture: architecture.md
  - Reference:
      - Python: api.md
      - Commands: commands.md
      - Models and calls: abilities.md
      - How data are read: reading-rules.md
      - The report in detail: report-details.md
      - Scoring, model files and exports: deployment-details.md
      - Limits: limits.md
      - Glossary: glossary.md

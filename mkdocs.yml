site_name: cvxmono
site_description: Certified distributionally robust linear models that never get worse with more data

theme:
  name: readthedocs
  highlightjs: false

nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Tables: tables.md
  - Solving:
      - Robust estimators: estimators.md
      - Inference: inference.md
      - Programs: programs.md
      - Certificates: certificates.md
      - How the judge works: judge.md
      - The solver: solver.md
      - Constraints, groups and Wasserstein balls: extensions.md
      - Rows on a Dask cluster: sharded.md
      - Benchmarks: benchmarks.md
      - The default penalty: default-penalty.md
      - How inference works: inference-method.md
  - Learning monotonically:
      - Monotone estimators: monotone.md
      - In production: production.md
      - Choosing a rule: rules.md
      - The guarantee: guarantee.md
      - The price: price.md
      - Risk curves: curves.md
      - Plots: plots.md
  - The papers:
      - Algorithms: papers.md
      - Errata: errata.md
  - Reference:
      - Losses, balls and solves: parts.md
      - Certificate fields and files: certificate-format.md
      - Extending: extending.md
      - Estimator settings: settings.md
      - How cells are read: cells.md
      - Architecture: architecture.md
      - API: api.md
      - Changelog: changelog.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            show_source: false
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false

site_name: Detector zoo
site_dir: build/site
strict: true
theme:
  name: material
  font: false  # The theme would fetch its fonts from a third party.
  features: [content.code.copy, navigation.sections]
markdown_extensions: [tables, pymdownx.superfences, pymdownx.highlight]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Getting started: index.md
  - Finding things:
      - Choosing a model: models.md
      - Queries: queries.md
      - Images and videos: inputs.md
      - Masks: masks.md
      - Command line: command-line.md
      - Python: python.md
      - Demo: demo.md
  - Your own data:
      - Evaluation: evaluation.md
      - Labelling: labelling.md
      - Training: training.md
  - Families:
      - ATSS-EFL: atss-efl.md
      - GLIP: glip.md
      - MDETR: mdetr.md
      - OpenSeeD: openseed.md
      - Pseudo-Q: pseudo-q.md
  - Reference:
      - Weights and zoo.toml: weights.md
      - Performance: performance.md
      - Measured accuracy: accuracy.md
      - Limits: limits.md
  - Extending:
      - Plugins: plugins.md
      - Architecture: architecture.md
      - Contributing: contributing.md

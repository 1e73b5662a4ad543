# Each run analyses the whole project, so `require_serial` keeps pre-commit from starting several.
- id: graphsafe-check
  name: graphsafe check
  description: Report TensorFlow code that fails, or is silently wrong, as a graph.
  entry: graphsafe check
  language: python
  files: \.(py|ipynb)$
  require_serial: true

- id: graphsafe-fix
  name: graphsafe fix
  description: Rewrite eager-only TensorFlow idioms into graph-safe code.
  entry: graphsafe fix
  language: python
  files: \.(py|ipynb)$
  require_serial: true

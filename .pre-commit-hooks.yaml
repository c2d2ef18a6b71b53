- id: tallyline-validate
  name: tallyline validate
  description: Validates Tallyline definitions, with the tallyline that is on PATH.
  entry: tallyline validate
  language: system
  files: (?i)(\.ya?ml|\.tallylineignore)$
  # Definitions refer to each other, so the whole folder is read.
  pass_filenames: false

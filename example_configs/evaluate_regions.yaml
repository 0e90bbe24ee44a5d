# AortaSeg24 labels merged into regions, each with its own tolerance, after dropping islands under 0.05 mL.
#   aortaseg-metrics evaluate PRED REF --out results --config example_configs/evaluate_regions.yaml
structures:
  thoracic: [1, 3, 5, 7, 8, 9]
  abdominal: [10, 12, 14, 17]
  arch_vessels: [2, 4, 6]
  visceral: [11, 13, 15, 16]
  iliacs: [18, 19, 20, 21, 22, 23]
trunk: [thoracic, abdominal]
nsd_tolerance_mm: {thoracic: 2, abdominal: 2, arch_vessels: 1, visceral: 1, iliacs: 1.5}
min_component_ml: 0.05
